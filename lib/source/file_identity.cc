#include "source/file_identity.h"

#include <fcntl.h>
#include <linux/magic.h>

#include <csignal>

#include "base/kernel.h"
#include "base/system.h"

namespace tensormount {
namespace {

// Whether the local kernel sets ctimes on this type of filesystem. If so, nobody can forge a ctime. By contrast, a
// filesystem image or a FUSE server can report any ctime.
bool IsStampedLocally(uint32_t type) {
  constexpr std::array<uint32_t, 7> kTypes = {EXT4_SUPER_MAGIC,   XFS_SUPER_MAGIC,        BTRFS_SUPER_MAGIC,
                                              F2FS_SUPER_MAGIC,   OVERLAYFS_SUPER_MAGIC,
                                              /*ZFS*/ 0x2FC12FC1, /*bcachefs*/ 0xCA451A4E};
  return std::ranges::count(kTypes, type) > 0;
}

// A mount id that is not reused until the next boot. Linux provides it since 6.8.
std::optional<uint64_t> UniqueMountId(const File& file) {
  constexpr unsigned kUniqueId = kernel::kStatxUniqueMountId;
  struct statx status {};
  if (statx(file.descriptor(), "", AT_EMPTY_PATH, kUniqueId, &status) != 0 || (status.stx_mask & kUniqueId) == 0) {
    return std::nullopt;
  }
  return kernel::MountIdOf(status);
}

}  // namespace

ReadLease::ReadLease(const File& file) : file_(file) {
  // On a network filesystem, a refused lease does not imply a writer.
  if (IsNetworkFilesystem(file.FilesystemType())) return;
  // The kernel signals the lease holder when a writer opens the file. The default signal, SIGIO, would kill this
  // process, so use SIGURG, which is ignored.
  fcntl(file.descriptor(), F_SETSIG, SIGURG);
  if (fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) == 0) {
    at_first_ = Writers::kNone;
  } else if (errno == EAGAIN) {
    at_first_ = Writers::kSome;
  }
}

ReadLease::~ReadLease() {
  if (at_first_ == Writers::kNone) fcntl(file_.descriptor(), F_SETLEASE, F_UNLCK);
}

ReadLease::Writers ReadLease::writers() const {
  return at_first_ == Writers::kNone && fcntl(file_.descriptor(), F_GETLEASE) != F_RDLCK ? Writers::kSome : at_first_;
}

Key IdentityOf(const File& file, const struct stat& status, const Path& path) {
  const uint32_t type = file.FilesystemType();
  // A write through mmap may change no timestamp. That is a risk on tmpfs, and whenever the file is already open for
  // writing. In those cases, return a key that matches no other key.
  if (type == TMPFS_MAGIC || ReadLease(file).writers() == ReadLease::Writers::kSome) return UniqueKey();
  const Key inode = MakeKey("file", status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                            status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  // Trust the timestamps only if the ctime has a fractional part. A ctime in whole seconds suggests a reproducibly
  // built image, such as a container image. All files in such an image have the same fixed times, so different contents
  // could get the same key.
  if ((IsStampedLocally(type) || IsNetworkFilesystem(type)) && status.st_ctim.tv_nsec != 0) return inode;
  const std::optional<uint64_t> mount = UniqueMountId(file);
  if (!mount || BootId().empty()) return UniqueKey();
  return MakeKey("file in this mount", inode, path.native(), *mount, BootId());
}

bool MayChangeUnseen(const File& file) {
  const uint32_t type = file.FilesystemType();
  // A network filesystem flushes pending writes before it reports a file's times, so the times reflect every write.
  if (IsNetworkFilesystem(type)) return false;
  // A read lease normally tells whether the file has a writer, but two filesystems defeat that test. On tmpfs, a
  // process can map the file later and write to it without changing any timestamp. On overlayfs, the lease does not
  // count a mapping as a writer.
  return type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC || ReadLease(file).writers() != ReadLease::Writers::kNone;
}

bool IsSameFile(const Source& a, const Source& b) {
  if (a.identity() == b.identity()) return true;
  // Different identities do not prove that the files differ. Where timestamps cannot be trusted, as on tmpfs, a file
  // gets a new identity each time it is opened. So compare inodes too.
  struct stat first {};
  struct stat second {};
  return stat(a.disk_path().c_str(), &first) == 0 && stat(b.disk_path().c_str(), &second) == 0 &&
         FileId::Of(first) == FileId::Of(second);
}

}  // namespace tensormount
