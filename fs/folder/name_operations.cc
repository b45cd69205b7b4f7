#include "folder/name_operations.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <climits>

#include "folder/file_operations.h"
#include "process/log.h"

namespace tensormount::folder {
namespace {

// While this object exists, the daemon uses the calling user's fsuid, fsgid and umask. A daemon that runs as root keeps
// its capabilities meanwhile (see ServeFolder). This gives the user no extra access, because the kernel checks the
// user's permissions before it sends the request.
class AsCaller {
 public:
  explicit AsCaller(fuse_req_t request) : earlier_umask_(umask(fuse_req_ctx(request)->umask)) {
    setfsgid(fuse_req_ctx(request)->gid);
    setfsuid(fuse_req_ctx(request)->uid);
  }
  ~AsCaller() {
    setfsuid(geteuid());
    setfsgid(getegid());
    umask(earlier_umask_);
  }
  AsCaller(const AsCaller&) = delete;
  AsCaller& operator=(const AsCaller&) = delete;

 private:
  const mode_t earlier_umask_;
};

// After an ACL change, clears the file's setgid bit unless the calling user is root or in the file's group. Normally
// the underlying filesystem applies this rule. But a daemon that runs as root is exempt, so it must clear the bit
// itself.
void ClearSetGroupIdUnlessMember(fuse_req_t request, const std::string& path) {
  struct stat status {};
  Checked(stat(path.c_str(), &status));
  const fuse_ctx& caller = *fuse_req_ctx(request);
  if ((status.st_mode & S_ISGID) == 0 || caller.uid == 0 || caller.gid == status.st_gid) return;
  std::vector<gid_t> groups(NGROUPS_MAX);
  groups.resize(std::clamp(fuse_req_getgroups(request, NGROUPS_MAX, groups.data()), 0, NGROUPS_MAX));
  if (std::ranges::count(groups, status.st_gid) == 0) Checked(chmod(path.c_str(), status.st_mode & ~S_ISGID));
}

fuse_entry_param EntryFor(const Entry& entry, const struct stat& status) {
  return {.ino = entry.number, .attr = status, .attr_timeout = kSecondsCached, .entry_timeout = kSecondsCached};
}

timespec TimeToSet(int which, int is_given, int is_now, timespec given) {
  if ((which & is_now) != 0) return {.tv_nsec = UTIME_NOW};
  return (which & is_given) != 0 ? given : timespec{.tv_nsec = UTIME_OMIT};
}

// Replies to getxattr or listxattr. `room` is the size of the caller's buffer. As in getxattr(2), a size of 0 asks only
// for the value's length.
void ReplyWithExtended(fuse_req_t request, size_t room, const std::function<ssize_t(char*)>& get) {
  std::string value(room, '\0');
  const ssize_t size = get(value.data());
  if (size < 0) {
    fuse_reply_err(request, errno);
  } else if (room == 0) {
    fuse_reply_xattr(request, size);
  } else {
    fuse_reply_buf(request, value.data(), size);
  }
}

}  // namespace

void NameOperations::Lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const EntryPtr folder = entries_.At(parent);
  std::optional<fuse_entry_param> found;
  {
    const Lock lock(entries_.mutex);
    if (const std::optional<Entries::Child> child = entries_.FindChild(entries_.Open(*folder), name))
      found = EntryFor(*entries_.Remember(folder, name, *child), child->status);
  }
  if (found) return Reply(request, *found);
  fuse_reply_err(request, ENOENT);
}

void NameOperations::Forget(fuse_ino_t number, uint64_t lookups) noexcept try {
  InodeFd forgotten;
  const Lock lock(entries_.mutex);
  forgotten = entries_.Forget(number, lookups);
} catch (const std::exception& failure) {
  LogError(Explain(failure));
}

void NameOperations::GetAttributes(fuse_req_t request, fuse_ino_t number, fuse_file_info* /*file*/) {
  const EntryPtr entry = entries_.At(number);
  const struct stat status = [&] {
    const Lock lock(entries_.mutex);
    return entries_.StatusOf(*entry);
  }();
  fuse_reply_attr(request, &status, kSecondsCached);
}

void NameOperations::SetAttributes(fuse_req_t request, fuse_ino_t number, struct stat* wanted, int which,
                                   fuse_file_info* file) {
  const EntryPtr entry = entries_.At(number);
  const auto has = [&](int flag) { return (which & flag) != 0; };
  {
    const Lock changing(entry->changing);
    const InodeFd inode = entries_.InodeAt(number);
    const std::string path = PathOf(inode);
    if (has(FUSE_SET_ATTR_SIZE)) {
      converter_.MakePlain(*entry, wanted->st_size);
      // Truncate through the open handle if there is one. The handle stays writable even if the file's mode has changed
      // since it was opened.
      const bool has_handle = file != nullptr && FileOperations::HandleOf(*file).is_for_writing;
      Checked(has_handle ? ftruncate(FileOperations::HandleOf(*file).descriptor(), wanted->st_size)
                         : truncate(path.c_str(), wanted->st_size));
    }
    // chown(-1, -1) arrives as a request that sets nothing, or only the ctime, so treat such a request as a chown too.
    // A chown may have to clear the setuid or setgid bit. The kernel then adds a mode change, which is handled below.
    if (has(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) || (which & ~FUSE_SET_ATTR_CTIME) == 0) {
      Checked(fchownat(inode->descriptor(), "", has(FUSE_SET_ATTR_UID) ? wanted->st_uid : static_cast<uid_t>(-1),
                       has(FUSE_SET_ATTR_GID) ? wanted->st_gid : static_cast<gid_t>(-1),
                       AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
    }
    if (has(FUSE_SET_ATTR_MODE)) Checked(chmod(path.c_str(), wanted->st_mode));
    if (has(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)) {
      const std::array<timespec, 2> times = {
          TimeToSet(which, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
          TimeToSet(which, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim)};
      Checked(utimensat(AT_FDCWD, path.c_str(), times.data(), 0));
    }
    const Lock lock(entries_.mutex);
    FileConverter::UpdateRecordTimes(*entry,
                                     has(FUSE_SET_ATTR_MTIME) ? std::optional(inode->Status().st_mtim) : std::nullopt);
  }
  GetAttributes(request, number, file);
}

void NameOperations::ReadLink(fuse_req_t request, fuse_ino_t number) {
  std::array<char, PATH_MAX + 1> target{};
  Checked(readlinkat(entries_.InodeAt(number)->descriptor(), "", target.data(), PATH_MAX));
  fuse_reply_readlink(request, target.data());
}

fuse_entry_param NameOperations::Create(fuse_req_t request, fuse_ino_t parent, const char* name,
                                        const std::function<void(int)>& make) {
  const EntryPtr folder = entries_.At(parent);
  const Lock lock(entries_.mutex);
  const InodeFd inode = entries_.Open(*folder);
  {
    const AsCaller as_caller(request);
    make(inode->descriptor());
  }
  const std::optional<Entries::Child> child = entries_.FindChild(inode, name);
  if (!child) throw ErrnoError(ENOENT);
  return EntryFor(*entries_.Remember(folder, name, *child), child->status);
}

void NameOperations::MakeNode(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  Reply(request, Create(request, parent, name, [&](int folder) { Checked(mknodat(folder, name, mode, device)); }));
}

void NameOperations::MakeFolder(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  Reply(request, Create(request, parent, name, [&](int folder) { Checked(mkdirat(folder, name, mode)); }));
}

void NameOperations::MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
  // The store represents each shrunk file by a symlink with a special target. Do not let a user's symlink imitate one.
  if (store::HeldFile::KeyIn(target)) throw ErrnoError(EPERM);
  Reply(request, Create(request, parent, name, [&](int folder) { Checked(symlinkat(target, folder, name)); }));
}

void NameOperations::Link(fuse_req_t request, fuse_ino_t number, fuse_ino_t parent, const char* name) {
  const EntryPtr entry = entries_.At(number);
  const EntryPtr folder = entries_.At(parent);
  fuse_entry_param linked{};
  {
    const Lock lock(entries_.mutex);
    const InodeFd inode = entries_.Open(*entry);
    const std::string existing = entry->held ? entry->held->link().native() : PathOf(inode);
    Checked(linkat(AT_FDCWD, existing.c_str(), entries_.Open(*folder)->descriptor(), name,
                   entry->held ? 0 : AT_SYMLINK_FOLLOW));
    FileConverter::UpdateRecordTimes(*entry);
    Entries::SetLocation(*entry, folder, name);
    linked = EntryFor(*entry, entries_.StatusOf(*entry));
    ++entry->lookups;
  }
  Reply(request, linked);
}

void NameOperations::RecordNewName(const Entries::Child& child, const EntryPtr& parent, const char* name) {
  const EntryPtr entry = entries_.Find(child);
  if (!entry) return;
  Entries::SetLocation(*entry, parent, name);
  FileConverter::UpdateRecordTimes(*entry);
}

// Updates the child's entry after one of its names has been removed. If that was the last name, the entry keeps the
// inode open, because a process may still have the file open or use it as its working directory.
void NameOperations::RecordRemovedName(const Entries::Child& child) {
  const EntryPtr entry = entries_.Find(child);
  if (!entry) return;
  if (child.status.st_nlink > 1 && !S_ISDIR(child.status.st_mode)) return FileConverter::UpdateRecordTimes(*entry);
  // The file has lost its last name, so its metadata file will soon be deleted. Update the ctime only in memory.
  if (entry->shrunk) clock_gettime(CLOCK_REALTIME, &entry->shrunk->changed);
  const InodeFd known = entry->inode.lock();
  entry->unlinked_inode = known ? known : child.inode;
  entry->inode = entry->unlinked_inode;
}

void NameOperations::Remove(fuse_req_t request, fuse_ino_t parent, const char* name, int flags) {
  const EntryPtr folder = entries_.At(parent);
  // Declared here so that it is destroyed after the mutex is unlocked, because closing a large deleted file is slow.
  std::optional<Entries::Child> child;
  {
    const Lock lock(entries_.mutex);
    const InodeFd inode = entries_.Open(*folder);
    child = entries_.FindChild(inode, name);
    Checked(unlinkat(inode->descriptor(), name, flags));
    if (child) RecordRemovedName(*child);
  }
  child.reset();
  fuse_reply_err(request, 0);
}

void NameOperations::Rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
                            const char* new_name, unsigned flags) {
  const EntryPtr from = entries_.At(parent);
  const EntryPtr to = entries_.At(new_parent);
  std::optional<Entries::Child> displaced;
  {
    const Lock lock(entries_.mutex);
    const InodeFd from_inode = entries_.Open(*from);
    const InodeFd to_inode = entries_.Open(*to);
    const std::optional<Entries::Child> moved = entries_.FindChild(from_inode, name);
    displaced = entries_.FindChild(to_inode, new_name);
    Checked(renameat2(from_inode->descriptor(), name, to_inode->descriptor(), new_name, flags));
    if (moved) RecordNewName(*moved, to, new_name);
    if (displaced && (flags & RENAME_EXCHANGE) != 0) RecordNewName(*displaced, from, name);
    if (displaced && (flags & RENAME_EXCHANGE) == 0) RecordRemovedName(*displaced);
  }
  displaced.reset();
  fuse_reply_err(request, 0);
}

void NameOperations::Statistics(fuse_req_t request, fuse_ino_t /*number*/) {
  struct statvfs statistics {};
  // Go through InodeAt on purpose, because it locks the mutex. If the daemon is stuck holding that mutex, statfs then
  // blocks too, which is how `store status` detects a hung daemon.
  Checked(fstatvfs(entries_.InodeAt(Entries::kRoot)->descriptor(), &statistics));
  fuse_reply_statfs(request, &statistics);
}

void NameOperations::GetExtended(fuse_req_t request, fuse_ino_t number, const char* name, size_t size) {
  const InodeFd inode = entries_.InodeAt(number);
  ReplyWithExtended(request, size, [&](char* value) { return getxattr(PathOf(inode).c_str(), name, value, size); });
}

void NameOperations::ListExtended(fuse_req_t request, fuse_ino_t number, size_t size) {
  const InodeFd inode = entries_.InodeAt(number);
  ReplyWithExtended(request, size, [&](char* names) { return listxattr(PathOf(inode).c_str(), names, size); });
}

void NameOperations::SetExtended(fuse_req_t request, fuse_ino_t number, const char* name, const char* value,
                                 size_t size, int flags) {
  ChangeAttributes(number, [&](const std::string& path) {
    Checked(setxattr(path.c_str(), name, value, size, flags));
    if (name == std::string_view("system.posix_acl_access")) ClearSetGroupIdUnlessMember(request, path);
  });
  fuse_reply_err(request, 0);
}

void NameOperations::RemoveExtended(fuse_req_t request, fuse_ino_t number, const char* name) {
  ChangeAttributes(number, [&](const std::string& path) { Checked(removexattr(path.c_str(), name)); });
  fuse_reply_err(request, 0);
}

void NameOperations::ChangeAttributes(fuse_ino_t number, const std::function<void(const std::string&)>& change) {
  const EntryPtr entry = entries_.At(number);
  const Lock changing(entry->changing);
  const Lock lock(entries_.mutex);
  const InodeFd inode = entries_.Open(*entry);
  change(PathOf(inode));
  FileConverter::UpdateRecordTimes(*entry);
}

void NameOperations::Reply(fuse_req_t request, const fuse_entry_param& entry) {
  if (fuse_reply_entry(request, &entry) != 0) Forget(entry.ino, 1);
}

}  // namespace tensormount::folder
