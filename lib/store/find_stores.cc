#include "store/find_stores.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/mount_table.h"
#include "base/wording.h"
#include "open/mount_note.h"
#include "open/store_folders.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

Path RegistrationOf(const Store& store) {
  return StoreRegistryFolder() / fmt::format("{:016x}", FastHash(AsBytes(store.folder().native())));
}

// True if a directory can be renamed from `a` to `b`, which needs the same mount and the same device.
bool IsOnSameFilesystem(const Path& a, const Path& b) {
  const auto device_of = [](const Path& path) { return File(disk::NearestExisting(path), O_PATH).Status().st_dev; };
  return FilesystemOf(a).point == FilesystemOf(b).point && device_of(a) == device_of(b);
}

// Whether the current user can have a store directly inside `folder`. In a shared directory such as /tmp, another user
// may already have taken the store's name.
bool MayHoldOwnStore(const Path& folder) {
  const Path store = folder / NameOfStoreOnDisk();
  struct stat status {};
  if (lstat(store.c_str(), &status) == 0) return S_ISDIR(status.st_mode) && status.st_uid == geteuid();
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

}  // namespace

Path NamedStore(const Path& named) {
  const Path folder = named.empty() ? Path(FromEnvironment({"TENSORMOUNT_STORE"})) : named;
  return folder.empty() ? folder : Store(folder).folder();
}

Store DefaultStore() { return Store(DefaultStoreFolder()); }

Store StoreFor(const Path& path, const Path& named) {
  if (const Path folder = NamedStore(named); !folder.empty()) return Store(folder);
  if (IsOnSameFilesystem(path, DefaultStore().folder())) return DefaultStore();
  std::optional<Path> highest;
  for (Path folder = path; IsOnSameFilesystem(folder, path); folder = folder.parent_path()) {
    if (disk::IsFolder(folder) && MayHoldOwnStore(folder)) highest = folder;
    if (!folder.has_relative_path()) break;
  }
  if (highest) return Store(*highest / NameOfStoreOnDisk());
  throw Error(kRefused, path.native(), "a store cannot be created on its disk, because no folder above it is writable",
              {"choose a place for the store with ", Term::kStoreOption});
}

std::vector<Store> AllStores(const Path& named) {
  if (const Path folder = NamedStore(named); !folder.empty()) return {Store(folder)};
  const std::vector<Path> others = RegisteredStoreFolders();
  std::vector<Store> stores;
  if (others.empty() || DefaultStore().Exists()) stores.push_back(DefaultStore());
  for (const Path& folder : others) stores.emplace_back(folder);
  return stores;
}

void Register(const Store& store) {
  if (store.folder().filename() != NameOfStoreOnDisk() || LinkStatus(RegistrationOf(store))) return;
  disk::CreateFolders(StoreRegistryFolder(), S_IRWXU);
  disk::CreateLink(store.folder(), RegistrationOf(store));
  disk::Sync(StoreRegistryFolder());
}

void Unregister(const Store& store) {
  if (store.folder().filename() == NameOfStoreOnDisk()) disk::RemoveFile(RegistrationOf(store));
}

}  // namespace tensormount::store
