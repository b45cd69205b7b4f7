#include "open/store_folders.h"

#include <set>

#include "base/environment.h"
#include "base/system.h"

namespace tensormount::store {
namespace {

Path DataFolder() {
  const Path data = FromEnvironment({"XDG_DATA_HOME"});
  return (data.is_absolute() ? data : HomeFolder() / ".local/share") / "tensormount";
}

}  // namespace

Path DefaultStoreFolder() { return DataFolder() / "store"; }

Path StoreRegistryFolder() { return DataFolder() / "stores"; }

std::vector<Path> RegisteredStoreFolders() {
  std::set<Path> folders;
  const Path list = StoreRegistryFolder();
  for (const std::string& name : LinkStatus(list) ? NamesIn(list, list) : std::vector<std::string>()) {
    if (const std::optional<Path> target = LinkTarget(list / name)) folders.insert(*target);
  }
  return {folders.begin(), folders.end()};
}

}  // namespace tensormount::store
