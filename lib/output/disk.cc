#include "output/disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "base/error.h"
#include "base/wording.h"

namespace tensormount::disk {
namespace {

// Whether errno `code` means that the kernel or the filesystem does not support the operation.
bool IsUnsupportedOperation(int code) { return code == EINVAL || code == ENOSYS || code == EOPNOTSUPP; }

}  // namespace

bool IsFolder(const Path& path) {
  const std::optional<struct stat> status = LinkStatus(path);
  return status && S_ISDIR(status->st_mode);
}

void CreateFolders(const Path& path, mode_t mode) {
  if (IsFolder(path)) return;
  CreateFolders(path.parent_path(), mode);
  if (mkdir(path.c_str(), mode) == 0) return;
  // Another process may have just created the directory.
  if (const int code = errno; code != EEXIST || !IsFolder(path)) throw SystemError(path.native(), "create it", code);
}

void Rename(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw SystemError(to.native(), "create it");
}

void RenameToNewName(const Path& from, const Path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return;
  if (IsUnsupportedOperation(errno)) {
    // NFS lacks RENAME_NOREPLACE, but link() is atomic and also fails if `to` exists. Directories cannot be linked, and
    // FAT has no hard links, so those fall back to checking for `to` and then renaming.
    if (link(from.c_str(), to.c_str()) == 0) return RemoveFile(from);
    if (errno == EPERM || IsUnsupportedOperation(errno)) {
      if (!LinkStatus(to)) return Rename(from, to);
      errno = EEXIST;
    }
  }
  if (errno != EEXIST) throw SystemError(to.native(), "create it");
  throw Error(kRefused, to.native(), "another program created it while this command was running",
              {"choose another name, or pass ", Term::kForceOption, " to replace it"});
}

bool Exchange(const Path& a, const Path& b) {
  if (renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0) return true;
  if (IsUnsupportedOperation(errno)) return false;
  throw SystemError(b.native(), "replace it");
}

void CreateLink(const Path& target, const Path& path) {
  if (symlink(target.c_str(), path.c_str()) != 0)
    throw SystemError(path.parent_path().native(), "create a symlink in it");
}

void RemoveFile(const Path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) throw SystemError(path.native(), "remove it");
}

void RemoveAll(const Path& path) {
  std::error_code failure;
  std::filesystem::remove_all(path, failure);
  if (failure) throw SystemError(path.native(), "remove it", failure.value());
}

void Sync(const Path& path) { File(path, O_RDONLY | O_NOFOLLOW).Sync(); }

uint64_t FreeBytes(const Path& path) {
  std::error_code failure;
  const uint64_t bytes = std::filesystem::space(NearestExisting(path), failure).available;
  if (failure) throw SystemError(path.native(), "measure its free space", failure.value());
  return bytes;
}

Path NearestExisting(Path path) {
  while (!LinkStatus(path) && path.has_relative_path()) path = path.parent_path();
  return path;
}

void Walk(const Path& folder, const std::function<bool(const Path&, const struct stat&)>& visit) {
  for (std::deque<Path> waiting(1); !waiting.empty(); waiting.pop_front()) {
    const Path current = folder / waiting.front();
    for (const std::string& name : NamesIn(current, current)) {
      const Path path = waiting.front() / name;
      const std::optional<struct stat> status = LinkStatus(folder / path);
      if (status && visit(path, *status) && S_ISDIR(status->st_mode)) waiting.push_back(path);
    }
  }
}

}  // namespace tensormount::disk
