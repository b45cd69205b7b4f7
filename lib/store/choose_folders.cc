#include "store/choose_folders.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/mount_table.h"
#include "open/mount_note.h"
#include "open/published.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

constexpr size_t kMaxSmallFiles = 10'000;

// The part of ReasonNotToMount that has to walk the folder.
std::optional<std::string> ReasonInContents(const Path& folder) {
  std::optional<std::string> reason;
  size_t small_files = 0;
  disk::Walk(folder, [&](const Path& name, const struct stat& status) {
    const Path path = folder / name;
    if (reason) return false;
    if (S_ISDIR(status.st_mode)) {
      if (ReadNote(path)) reason = "holds a shrunk folder";
      if (IsStore(path)) reason = "holds a store";
      return access(path.c_str(), R_OK | X_OK) == 0;
    }
    if (static_cast<uint64_t>(status.st_size) < kSmallestFile) ++small_files;
    if (small_files > kMaxSmallFiles) reason = "has over 10,000 small files";
    return false;
  });
  return reason;
}

}  // namespace

std::optional<std::string> ReasonNotToMount(const Path& folder, const Store& store) {
  const Path home = FromEnvironment({"HOME"});
  const bool is_home = home.is_absolute() && IsWithin(WithParentResolved(home / "."), folder);
  if (is_home || folder == "/home" || folder.parent_path() == "/home") return "is a home folder";
  for (const MountedFilesystem& mount : MountTable()) {
    if (IsWithin(mount.point, folder)) return mount.point == folder ? "is a mount point" : "holds a mount point";
  }
  if (IsWithin(store.folder(), folder)) return "holds the store";
  if (LinkStatus(folder / ".git")) return "is the top of a Git work tree";
  const struct stat status = LinkStatus(folder).value();
  if ((status.st_mode & S_ISVTX) != 0) return "is shared between users (it has the sticky bit)";
  if (status.st_uid != geteuid() && geteuid() != 0) return "belongs to another user";
  if (access(folder.c_str(), W_OK) != 0 || access(folder.parent_path().c_str(), W_OK) != 0)
    return "cannot be moved with your permissions";
  return ReasonInContents(folder);
}

std::set<Path> ChooseFolders(const Path& path, const Store& store,
                             const std::function<std::vector<Path>()>& find_models) {
  std::map<Path, bool> verdicts;
  const auto may_mount = [&](const Path& folder) {
    if (!verdicts.contains(folder)) verdicts[folder] = !ReasonNotToMount(folder, store);
    return verdicts[folder];
  };
  // A Hugging Face cache is mounted as a whole, not one repository at a time. Its repositories share blobs, and a
  // repository is deleted by removing its directory, which would fail on a mount point.
  const std::optional<Path> cache = HubCacheOf(path / "snapshots/x");
  const Path top = cache.value_or(disk::IsFolder(path) ? path : path.parent_path());
  if (disk::IsFolder(path) && may_mount(top)) return {top};
  std::set<Path> chosen;
  for (const Path& model : find_models()) {
    const Path start = IsWithin(model, top) ? top : model.parent_path();
    std::vector<Path> ancestors;
    for (Path folder = model.parent_path(); folder != start; folder = folder.parent_path()) ancestors.push_back(folder);
    ancestors.push_back(start);
    if (const auto highest = std::find_if(ancestors.rbegin(), ancestors.rend(), may_mount); highest != ancestors.rend())
      chosen.insert(*highest);
  }
  return chosen;
}

}  // namespace tensormount::store
