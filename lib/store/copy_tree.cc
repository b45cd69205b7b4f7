#include "store/copy_tree.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "ops/pack_output.h"
#include "output/disk.h"
#include "source/file_identity.h"
#include "source/local.h"
#include "store/replace.h"

namespace tensormount::store {
namespace {

// Lists everything under `path` by relative path. `path` itself comes first, under the empty name, and each directory
// comes before its entries.
std::map<Path, struct stat> EntriesOf(const Path& path) {
  std::map<Path, struct stat> entries = {{"", File(path, O_PATH | O_NOFOLLOW).Status()}};
  if (!disk::IsFolder(path)) return entries;
  disk::Walk(path, [&](const Path& name, const struct stat& status) { return entries.emplace(name, status).second; });
  return entries;
}

Path Below(const Path& folder, const Path& name) { return name.empty() ? folder : folder / name; }

bool IsOpenForWriting(const Path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  return ReadLease(file).writers() == ReadLease::Writers::kSome;
}

void CopyContent(const Path& from, const Path& to, Runtime& runtime) {
  const auto open = [&](const Path& path) { return LocalFolder(path.parent_path(), runtime)->Open(path.filename()); };
  Job job{{.stop = runtime.options.stop}};
  File file(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
  Sha256 hash;
  job.Stream(*open(from), [&](ByteSpan bytes) {
    hash.Add(bytes);
    file.Write(bytes);
  });
  file.Sync();
  file.Close();
  DropFromPageCache(to);
  if (job.Sha256Of(*open(to)) != hash.Finish())
    throw Error(kCorrupt, to.native(), "it does not read back as it was written", "check the disk and the memory");
}

void CopyExtendedAttributes(const Path& from, const Path& to) {
  for (const char* inherited : {"system.posix_acl_access", "system.posix_acl_default"})
    lremovexattr(to.c_str(), inherited);
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = llistxattr(from.c_str(), names.data(), names.size());
  if (size < 0 && errno != EOPNOTSUPP) throw SystemError(from.native(), "examine it");
  for (const char* name = names.data(); name < names.data() + std::max<ssize_t>(size, 0); name += strlen(name) + 1) {
    if (std::string_view(name) == "security.selinux") continue;  // The destination assigns its own SELinux label.
    const ssize_t length = lgetxattr(from.c_str(), name, value.data(), value.size());
    if (length < 0 || lsetxattr(to.c_str(), name, value.data(), length, 0) != 0)
      throw SystemError(from.native(), "copy its extended attributes");
  }
}

}  // namespace

void CopyAttributes(const Path& from, const struct stat& status, const Path& to) {
  if (lchown(to.c_str(), status.st_uid, status.st_gid) != 0)
    throw SystemError(from.native(), "give its copy the same owner");
  CopyExtendedAttributes(from, to);
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
  if ((!S_ISLNK(status.st_mode) && chmod(to.c_str(), status.st_mode & ALLPERMS) != 0) ||
      utimensat(AT_FDCWD, to.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
    throw SystemError(to.native(), "set its time and permissions");
  }
}

void RequireNoOutsideLinks(const Path& path) {
  const std::map<Path, struct stat> entries = EntriesOf(path);
  std::map<FileId, nlink_t> counts;
  for (const auto& [name, status] : entries) ++counts[FileId::Of(status)];
  for (const auto& [name, status] : entries) {
    if (!S_ISREG(status.st_mode) || counts[FileId::Of(status)] >= status.st_nlink) continue;
    throw Error(kRefused, Below(path, name).native(),
                "it has a hard link outside the folder, which moving it to another disk would break",
                "use a store on its own disk, or replace it with a copy");
  }
}

Key StateOfTree(const Path& path) {
  KeyBuilder state;
  for (const auto& [name, status] : EntriesOf(path)) {
    if (S_ISREG(status.st_mode) && IsOpenForWriting(Below(path, name))) {
      throw Error(kTemporary, Below(path, name).native(),
                  "it is open for writing, so it cannot be moved to another disk", "close it, and try again");
    }
    // For the top directory use the mtime, not the ctime. Renaming that directory alters its ctime, and must not count
    // as a change.
    const timespec changed = name.empty() ? status.st_mtim : status.st_ctim;
    state.Add(name.native()).Add(status.st_ino).Add(status.st_size).Add(changed.tv_sec).Add(changed.tv_nsec);
  }
  return state.Finish();
}

void CopyTree(const Path& from, const Path& to, Runtime& runtime) {
  const std::map<Path, struct stat> entries = EntriesOf(from);
  std::map<FileId, Path> copies;
  for (const auto& [name, status] : entries) {
    const Path copy = Below(to, name);
    if (const auto [first, is_new] = copies.try_emplace(FileId::Of(status), copy); !is_new) {
      CreateHardLink(first->second, copy);
    } else if (S_ISDIR(status.st_mode)) {
      disk::CreateFolders(copy, S_IRWXU);
    } else if (S_ISLNK(status.st_mode)) {
      disk::CreateLink(LinkTarget(Below(from, name)).value_or(""), copy);
    } else if (S_ISREG(status.st_mode)) {
      CopyContent(Below(from, name), copy, runtime);
    } else if (mknod(copy.c_str(), status.st_mode, status.st_rdev) != 0) {
      throw SystemError(copy.native(), "create it");
    }
  }
  const File disk(to.parent_path(), O_RDONLY);
  std::for_each(entries.rbegin(), entries.rend(), [&](const auto& entry) {
    CopyAttributes(Below(from, entry.first), entry.second, Below(to, entry.first));
  });
  if (syncfs(disk.descriptor()) != 0) throw SystemError(to.native(), "write it");
}

void RemoveTree(const Path& path) {
  const auto unlock = [&](const Path& name, const struct stat& status) {
    if (S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU) chmod(Below(path, name).c_str(), S_IRWXU);
    return true;
  };
  if (const std::optional<struct stat> status = LinkStatus(path); status && S_ISDIR(status->st_mode)) {
    unlock("", *status);
    disk::Walk(path, unlock);
  }
  disk::RemoveAll(path);
}

}  // namespace tensormount::store
