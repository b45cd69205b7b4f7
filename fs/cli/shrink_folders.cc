#include "cli/shrink_folders.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>

#include "base/mount_table.h"
#include "cli/store_mount.h"
#include "open/mount_note.h"
#include "open/shrunk_path.h"
#include "output/disk.h"
#include "process/log.h"
#include "store/choose_folders.h"
#include "store/find_stores.h"
#include "store/folder_mount_point.h"
#include "store/legacy_links.h"
#include "store/move_folder.h"

namespace tensormount {
namespace {

void WarnIfStoreIsTemporary(const store::Store& store, const Path& folder) {
  const uint32_t type = File(disk::NearestExisting(store.folder()), O_PATH).FilesystemType();
  if ((type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC) && File(folder, O_PATH).FilesystemType() != type) {
    LogWarning(fmt::format(
        "the store will hold the only copy of the folder, and will be lost {}; choose a permanent place with --store",
        type == TMPFS_MAGIC ? "at the next reboot" : "with this container"));
  }
}

}  // namespace

void ShrinkFolders::ChooseFolders(const Path& path) {
  if (store::FindShrunkFolder(path, session_.named_store(), store::ShrunkFolder::Mounted())) return;
  const store::Store store = store::StoreFor(path, session_.named_store());
  const auto find_models = [&] {
    store::Found found = session_.Find(std::array{path.native()});
    std::erase_if(found.files, [](const store::FoundFile& file) { return file.shown != file.path(); });
    std::vector<Path> models;
    for (const store::FoundLink& link : found.links) {
      if (link.shown == link.path && store.HasPack(link.link.sha256)) models.push_back(link.path);
    }
    for (const store::Task& task : session_.Sample(std::move(found), store).tasks)
      std::ranges::copy(task.file.names, std::back_inserter(models));
    return models;
  };
  for (const Path& folder : store::ChooseFolders(path, store, find_models)) {
    if (ChosenStoreOf(folder)) continue;
    // Drop any chosen folder that is inside this one, since shrunk folders cannot be nested.
    std::erase_if(chosen_, [&](const auto& one) { return IsWithin(one.first, folder); });
    chosen_.emplace(folder, store::StoreFor(folder, session_.named_store()));
  }
}

std::optional<store::Store> ShrinkFolders::ChosenStoreOf(const Path& path) const {
  const auto found = std::ranges::find_if(chosen_, [&](const auto& one) { return IsWithin(path, one.first); });
  return found == chosen_.end() ? std::nullopt : std::optional(found->second);
}

void ShrinkFolders::MoveChosenIntoStores() {
  for (const auto& [path, store] : chosen_) MoveIntoStore(path, store);
}

void ShrinkFolders::MoveIntoStore(const Path& path, const store::Store& store) {
  LogNote(fmt::format("{} {} into {}, and mounted back in its place", ShortPath(path),
                      arguments_.dry_run ? "would be moved" : "is being moved", ShortPath(store.folder())));
  WarnIfStoreIsTemporary(store, path);
  if (arguments_.dry_run) {
    outcome_.moved_folders.push_back(path);
    return;
  }
  if (IsWithin(std::filesystem::current_path(), path)) std::filesystem::current_path(path.parent_path());
  std::optional<store::ShrunkFolder> folder;
  outcome_.Attempt(path, [&] {
    store.Create();
    store::Register(store);
    session_.RunJob("moving", [&](Job&) {
      folder =
          store::MoveIntoStore(WithArguments({path, FilesystemOf(path).point}, arguments_), store, session_.runtime());
    });
  });
  if (!folder) return;
  outcome_.moved_folders.push_back(path);
  new_folders_.insert(*folder);
}

bool ShrinkFolders::MountWithLinksAsFiles(const store::FoundFolder& in, const store::Found& found) {
  const store::ShrunkFolder& folder = in.folder;
  store::RecordMountPoint(folder, in.point);
  folder.Write(WithArguments(folder.ReadSettings(), arguments_));
  store::Register(folder.store());
  if (EnsureMounted(folder) && TurnLinksIntoFiles(folder, found)) return true;
  // Mounting failed. This run has moved folders into the store, and only a mount makes their files visible at the
  // original paths. So undo the move for the folders that are not mounted.
  for (const store::ShrunkFolder& one : new_folders_) {
    if (one.mount_point() || !one.ListHeld().empty()) continue;
    const File lock = one.Lock();
    store::MoveOutOfStore(one, session_.runtime());
  }
  return false;
}

bool ShrinkFolders::TurnLinksIntoFiles(const store::ShrunkFolder& folder, const store::Found& found) {
  std::vector<store::FoundLink> links;
  std::ranges::copy_if(found.links, std::back_inserter(links),
                       [&](const store::FoundLink& link) { return IsWithin(link.path, folder.tree()); });
  if (links.empty()) return true;
  outcome_.Attempt(links.front().shown, [&] {
    UnmountFolder(folder);
    const File lock = folder.Lock();
    session_.RunJob("checking", [&](Job& job) {
      std::ranges::copy(store::TurnLinksIntoFiles(folder, links, outcome_, session_.runtime(), job),
                        std::back_inserter(outcome_.relinked));
    });
  });
  return EnsureMounted(folder);
}

}  // namespace tensormount
