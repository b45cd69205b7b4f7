#include "output/disk.h"

#include <fcntl.h>

#include <deque>

#include "base/error.h"

namespace tensormount::disk {

bool IsFolder(const Path& path) {
  const std::optional<struct stat> status = LinkStatus(path);
  return status && S_ISDIR(status->st_mode);
}

void CreateFolders(const Path& path, mode_t mode) {
  if (IsFolder(path)) return;
  CreateFolders(path.parent_path(), mode);
  if (mkdir(path.c_str(), mode) != 0) throw SystemError(path.native(), "create it");
}

void Rename(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw SystemError(to.native(), "create it");
}

void RemoveAll(const Path& path) {
  std::error_code failure;
  std::filesystem::remove_all(path, failure);
  if (failure) throw SystemError(path.native(), "remove it", failure.value());
}

void Sync(const Path& path) { File(path, O_RDONLY | O_NOFOLLOW).Sync(); }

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
