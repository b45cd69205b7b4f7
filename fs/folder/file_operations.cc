#include "folder/file_operations.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

#include "daemon/replies.h"

namespace tensormount::folder {
namespace {

// Returns the flags for opening the real file in the store. O_APPEND is left out and applied to each write instead,
// because the kernel's writeback of mmap pages may use the same handle, and must not append.
int BackingFileFlags(int flags) { return (flags & (O_ACCMODE | O_TRUNC | O_SYNC | O_DSYNC)) | O_CLOEXEC; }

// Clears the file's setuid and setgid bits after an unprivileged user has changed the file. Normally the underlying
// filesystem does this. But if the daemon runs as root, that filesystem sees a write by root and keeps the bits.
void ClearSetIdBits(fuse_req_t request, const File& file) {
  if (fuse_req_ctx(request)->uid == 0 || geteuid() != 0) return;
  const mode_t mode = file.Status().st_mode;
  const mode_t cleared = mode & ~S_ISUID & ((mode & S_IXGRP) != 0 ? ~S_ISGID : ~0);
  if (cleared != mode) Checked(fchmod(file.descriptor(), cleared));
}

// Replies to a read of a shrunk (compressed) file. Sends every requested byte or throws, because the kernel would treat
// a short reply as the end of the file.
void ReadShrunk(fuse_req_t request, FileOperations::Handle& handle, Extent asked) {
  const Extent wanted = asked.Overlap({0, handle.content->size()});
  Pieces pieces;
  if (wanted.size > 0)
    handle.content->Read(wanted, pieces, {.is_random = !handle.read_ahead->RecordRead(*handle.content, wanted)});
  ReplyWithPieces(request, std::move(pieces));
}

}  // namespace

FileOperations::Handle& FileOperations::HandleOf(const fuse_file_info& file) {
  return *reinterpret_cast<Handle*>(file.fh);  // NOLINT(performance-no-int-to-ptr): libfuse's handle
}

void FileOperations::Open(fuse_req_t request, fuse_ino_t number, fuse_file_info* file) {
  const EntryPtr entry = entries_.At(number);
  {
    const Lock changing(entry->changing);
    const InodeFd inode = entries_.InodeAt(number);
    const bool truncates = (file->flags & O_TRUNC) != 0;
    if (truncates || (file->flags & O_ACCMODE) != O_RDONLY) converter_.MakePlain(*entry, truncates ? 0 : kMaxSize);
    File opened(Checked(open(PathOf(inode).c_str(), BackingFileFlags(file->flags))), "a file");
    if (truncates) ClearSetIdBits(request, opened);
    CreateHandle(entry, inode, std::move(opened), *file);
  }
  // If the reply fails, the kernel will never send a release, so close the handle here.
  if (fuse_reply_open(request, file) != 0) Close(*file);
}

void FileOperations::Create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                            fuse_file_info* file) {
  std::optional<File> created;
  const fuse_entry_param found = names_.Create(request, parent, name, [&](int folder) {
    const int descriptor = openat(folder, name, BackingFileFlags(file->flags) | O_CREAT | O_EXCL, mode);
    // The kernel thought that the name was free, but a process that bypasses the mount has created the file. ESTALE
    // makes the kernel look the file up again and check its permissions.
    if (descriptor < 0 && errno == EEXIST && (file->flags & O_EXCL) == 0) throw ErrnoError(ESTALE);
    created.emplace(Checked(descriptor), name);
  });
  try {
    const EntryPtr entry = entries_.At(found.ino);
    const InodeFd inode = std::make_shared<File>(Checked(open(PathOf(*created).c_str(), O_PATH | O_CLOEXEC)), name);
    CreateHandle(entry, inode, *std::move(created), *file);
  } catch (const std::exception&) {
    names_.Forget(found.ino, 1);
    throw;
  }
  if (fuse_reply_create(request, &found, file) == 0) return;
  Close(*file);
  names_.Forget(found.ino, 1);
}

// A buffered write goes through two page caches, the mount's and the underlying file's, which takes twice as long as
// going through one. So a writer uses direct I/O if it has the file's only handle, and either the handle is write-only
// or the file is empty. While that writer is open, later handles use direct I/O too, because they could otherwise read
// stale cached data.
void FileOperations::CreateHandle(const EntryPtr& entry, const InodeFd& inode, File opened, fuse_file_info& file) {
  const Lock lock(entries_.mutex);
  if (entry->inode.expired()) entry->inode = inode;
  const struct stat status = entries_.StatusOf(*entry);
  // NOLINTNEXTLINE(modernize-make-unique): it is an aggregate
  std::unique_ptr<Handle> handle(
      new Handle{entry, entries_.Open(*entry), std::move(opened), (file.flags & O_ACCMODE) != O_RDONLY});
  if (entry->shrunk) {
    handle->content = converter_.ContentOf(*entry->shrunk);
    handle->read_ahead.emplace(runtime_.lookahead());
  }
  if (S_ISREG(status.st_mode)) {
    const bool only_writes = (file.flags & O_ACCMODE) == O_WRONLY || (handle->is_for_writing && status.st_size == 0);
    const bool is_alone = entry->handles == 0 && only_writes;
    // Do not write a setuid or setgid file with direct I/O, because the kernel does not clear those bits on a direct
    // write.
    const bool may_bypass =
        direct_io_.is_on() && !(handle->is_for_writing && (status.st_mode & (S_ISUID | S_ISGID)) != 0);
    file.direct_io = may_bypass && (is_alone || entry->direct_writers > 0) ? 1 : 0;
    handle->is_direct_writer = file.direct_io != 0 && handle->is_for_writing;
    // Let the kernel keep its cached pages if the file's ctime is unchanged since the last open. Do not trust a very
    // recent ctime: timestamps are coarse, so a second change could get the same ctime.
    const bool is_settled = time(nullptr) - status.st_ctim.tv_sec > 1;
    file.keep_cache = entry->cached_at && *entry->cached_at == status.st_ctim ? 1 : 0;
    entry->cached_at = is_settled && !handle->is_for_writing ? std::optional(status.st_ctim) : std::nullopt;
    file.noflush = handle->is_for_writing && is_on_network_ ? 0 : 1;
  }
  ++entry->handles;
  entry->direct_writers += handle->is_direct_writer ? 1 : 0;
  file.fh = reinterpret_cast<uint64_t>(handle.get());
  handles_.emplace(file.fh, std::move(handle));
}

void FileOperations::Close(const fuse_file_info& file) {
  std::unique_ptr<Handle> handle;
  {
    const Lock lock(entries_.mutex);
    handle = std::move(handles_.extract(file.fh).mapped());
  }
  const EntryPtr entry = handle->entry;
  const bool was_direct_writer = handle->is_direct_writer;
  // Close the descriptor before decrementing `handles`. In the other order, FileConverter::Shrink could see no handles
  // but an open descriptor, and conclude that another program is using the file.
  handle.reset();
  const Lock lock(entries_.mutex);
  --entry->handles;
  entry->direct_writers -= was_direct_writer ? 1 : 0;
}

void FileOperations::Release(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* file) {
  Close(*file);
  fuse_reply_err(request, 0);
}

void FileOperations::Read(fuse_req_t request, fuse_ino_t /*number*/, size_t size, off_t offset, fuse_file_info* file) {
  Handle& handle = HandleOf(*file);
  try {
    if (handle.is_shrunk()) return ReadShrunk(request, handle, {static_cast<uint64_t>(offset), size});
  } catch (const Error&) {
    // Another thread may have decompressed the file during this read, and its pack may then have been deleted. If the
    // file is no longer shrunk, ignore the error and read the decompressed file below.
    if (handle.is_shrunk()) throw;
  }
  // Use a Buffer, which is page-aligned when it is large. The kernel may copy unaligned memory at half the speed.
  const Buffer buffer(size);
  const size_t count = handle.file.ReadSome(offset, buffer.span());
  fuse_reply_buf(request, reinterpret_cast<const char*>(buffer.data()), count);
}

void FileOperations::Write(fuse_req_t request, fuse_ino_t /*number*/, const char* bytes, size_t size, off_t offset,
                           fuse_file_info* file) {
  const bool appends = (file->flags & O_APPEND) != 0 && file->writepage == 0;
  // The kernel does not clear the setuid and setgid bits on a direct write, so clear them here. The file had neither
  // bit when it was opened, but a chmod may have set one since.
  if (HandleOf(*file).is_direct_writer) ClearSetIdBits(request, HandleOf(*file).file);
  size_t done = 0;
  while (done < size) {
    const iovec rest{const_cast<char*>(bytes + done), size - done};
    const ssize_t count =
        pwritev2(HandleOf(*file).descriptor(), &rest, 1, offset + static_cast<off_t>(done), appends ? RWF_APPEND : 0);
    // After a partial write, report the bytes written so far. Writeback of mmap pages is the exception and must fail,
    // because the kernel would treat a short count as a complete write.
    if (count <= 0 && done > 0 && file->writepage == 0) break;
    if (count <= 0) throw ErrnoError(count < 0 ? errno : EIO);
    done += count;
  }
  fuse_reply_write(request, done);
}

// Closes a duplicate of the descriptor to collect write errors, which a network filesystem may report only on close.
void FileOperations::Flush(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* file) {
  Checked(close(Checked(dup(HandleOf(*file).descriptor()))));
  fuse_reply_err(request, 0);
}

void FileOperations::Sync(fuse_req_t request, fuse_ino_t /*number*/, int data_only, fuse_file_info* file) {
  const int descriptor = HandleOf(*file).descriptor();
  Checked(data_only != 0 ? fdatasync(descriptor) : fsync(descriptor));
  fuse_reply_err(request, 0);
}

void FileOperations::Allocate(fuse_req_t request, fuse_ino_t /*number*/, int mode, off_t offset, off_t size,
                              fuse_file_info* file) {
  Checked(fallocate(HandleOf(*file).descriptor(), mode, offset, size));
  fuse_reply_err(request, 0);
}

// The kernel sends only SEEK_DATA and SEEK_HOLE to this handler. A shrunk file has no holes.
void FileOperations::Seek(fuse_req_t request, fuse_ino_t /*number*/, off_t offset, int whence, fuse_file_info* file) {
  const Handle& handle = HandleOf(*file);
  if (!handle.is_shrunk()) {
    fuse_reply_lseek(request, Checked(lseek(handle.descriptor(), offset, whence)));
    return;
  }
  const auto size = static_cast<off_t>(handle.content->size());
  if (offset < 0 || offset >= size) throw ErrnoError(ENXIO);
  fuse_reply_lseek(request, whence == SEEK_DATA ? offset : size);
}

void FileOperations::CopyRange(fuse_req_t request, fuse_ino_t /*from*/, off_t from_offset, fuse_file_info* from_file,
                               fuse_ino_t /*to*/, off_t to_offset, fuse_file_info* to_file, size_t size, int flags) {
  // A shrunk file cannot be copied with copy_file_range. On EOPNOTSUPP the kernel falls back to reading and writing.
  if (HandleOf(*from_file).is_shrunk()) throw ErrnoError(EOPNOTSUPP);
  fuse_reply_write(
      request, Checked(copy_file_range(HandleOf(*from_file).descriptor(), &from_offset, HandleOf(*to_file).descriptor(),
                                       &to_offset, std::min<size_t>(size, kGiB), flags)));
}

void FileOperations::OpenFolder(fuse_req_t request, fuse_ino_t number, fuse_file_info* file) {
  const EntryPtr entry = entries_.At(number);
  const InodeFd inode = entries_.InodeAt(number);
  CreateHandle(entry, inode, File(Checked(open(PathOf(inode).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)), "a folder"),
               *file);
  if (fuse_reply_open(request, file) != 0) Close(*file);
}

void FileOperations::ReadFolder(fuse_req_t request, fuse_ino_t /*number*/, size_t size, off_t offset,
                                fuse_file_info* file) {
  const Handle& handle = HandleOf(*file);
  const Buffer listing(size + sizeof(dirent64));
  std::string reply(size, '\0');
  size_t used = 0;
  {
    const Lock lock(entries_.mutex);
    Checked(lseek(handle.descriptor(), offset, SEEK_SET));
    const size_t end = Checked(syscall(SYS_getdents64, handle.descriptor(), listing.data(), size));
    for (size_t at = 0; at < end;) {
      const auto& one = *reinterpret_cast<const dirent64*>(listing.data() + at);
      at += one.d_reclen;
      struct stat status {};
      status.st_ino = one.d_ino;
      status.st_mode = DTTOIF(one.d_type);
      try {
        if (const auto child = one.d_type == DT_LNK ? entries_.FindChild(handle.inode, one.d_name) : std::nullopt)
          status = child->status;
      } catch (const std::exception&) {
        status.st_mode = 0;  // List the name with an unknown type. A later lookup of the name reports the error.
      }
      const size_t needed = fuse_add_direntry(request, &reply[used], size - used, one.d_name, &status, one.d_off);
      if (needed > size - used) break;
      used += needed;
    }
  }
  fuse_reply_buf(request, reply.data(), used);
}

void FileOperations::Control(fuse_req_t request, fuse_ino_t number, unsigned command, void* /*argument*/,
                             fuse_file_info* /*file*/, unsigned /*flags*/, const void* in, size_t in_size,
                             size_t /*out_size*/) {
  if (number != Entries::kRoot || command != store::kFolderRequestCode || in_size != sizeof(store::FolderRequest)) {
    // Reply quietly, because other ioctls are routine: Python sends a terminal ioctl to every file that it opens.
    fuse_reply_err(request, ENOTTY);
    return;
  }
  if (fuse_req_ctx(request)->uid != geteuid()) throw ErrnoError(EPERM);
  store::FolderRequest asked;
  std::memcpy(&asked, in, sizeof asked);
  converter_.Answer(asked);
  fuse_reply_ioctl(request, 0, &asked, sizeof asked);
}

}  // namespace tensormount::folder
