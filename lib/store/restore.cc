#include "store/restore.h"

#include <fmt/core.h>

#include "base/mount_table.h"
#include "base/text.h"
#include "output/disk.h"
#include "store/folder_request.h"
#include "store/held_file_steps.h"
#include "store/replace.h"
#include "store/stored_file.h"

namespace tensormount::store {
namespace {

// Groups the folder's shrunk files by key, since a file may have several hard links.
std::map<std::string, std::vector<FoundShrunkFile>> ShrunkFilesIn(const ShrunkFolder& folder, const Found& found) {
  std::map<std::string, std::vector<FoundShrunkFile>> files;
  for (const FoundShrunkFile& file : found.shrunk) {
    if (IsWithin(file.path, folder.tree())) files[file.key].push_back(file);
  }
  return files;
}

// Records in the folder's settings that background shrinking must skip this file.
void ExemptFromBackgroundShrinking(const ShrunkFolder& folder, const HeldFile& held, const ShrunkFile& shrunk) {
  FolderSettings settings = folder.ReadSettings();
  settings.restored.emplace(LinkStatus(held.empty_inode()).value().st_ino, shrunk.modified.tv_sec);
  folder.Write(settings);
}

}  // namespace

void RequireRoomToRestore(const FoundFolder& in, const Found& found) {
  const ShrunkFolder& folder = in.folder;
  const auto require = [&](uint64_t bytes, const Path& place, const char* which_disk) {
    if (const uint64_t free = disk::FreeBytes(place); free < bytes) {
      throw Error(
          kTemporary, in.point.native(),
          fmt::format("restoring needs {} on {}, which has {} free", HumanSize(bytes), which_disk, HumanSize(free)),
          "free some space, or restore a few files at a time");
    }
  };
  uint64_t bytes = 0;
  for (const auto& [key, names] : ShrunkFilesIn(folder, found)) {
    const auto shrunk = UnlessDamaged([&, held = HeldFile(folder.folder(), key)] { return held.Read(); });
    if (shrunk && *shrunk) bytes += DiskUsageFor((*shrunk)->size);
  }
  require(bytes, folder.folder(), "the store's disk");
  if (!in.is_whole || FilesystemOf(in.point.parent_path()).point == FilesystemOf(folder.folder()).point ||
      !LinkStatus(folder.tree()))
    return;
  std::set<FileId> seen;
  disk::Walk(folder.tree(), [&](const Path&, const struct stat& status) {
    if (seen.insert(FileId::Of(status)).second) bytes += DiskUsageFor(status.st_size);
    return true;
  });
  require(bytes, in.point.parent_path(), "its own disk");
}

void RestoreMountedFiles(const ShrunkFolder& folder, const Found& found, RestoreReport& report, Job& job) {
  for (const auto& file : ShrunkFilesIn(folder, found)) {
    const std::vector<FoundShrunkFile>& names = file.second;
    report.Attempt(names.front().shown, [&] {
      const HeldFile held(folder.folder(), file.first);
      const std::optional<ShrunkFile> shrunk = held.Read();
      if (!shrunk) return;
      if (job.read.stop.stop_requested()) throw Cancelled();
      ExemptFromBackgroundShrinking(folder, held, *shrunk);
      job.total_bytes += shrunk->size;
      AskDaemon(folder, {.action = FolderRequest::Action::kMakePlain}, names.front().path);
      job.done_bytes += shrunk->size;
      for (const FoundShrunkFile& name : names) report.restored.push_back({name.shown, shrunk->sha256, shrunk->size});
    });
  }
}

void RestoreUnmountedFiles(const FoundFolder& in, const Found& found, RestoreReport& report, Runtime& runtime,
                           Job& job) {
  const ShrunkFolder& folder = in.folder;
  const auto packs = std::make_shared<StoredFiles>(folder.store(), runtime);
  const auto is_named = [&](const Path& name) {
    return std::ranges::count(found.shrunk, name, &FoundShrunkFile::path) > 0;
  };
  auto [all_names, is_complete] = folder.FindHeldNames();
  if (!is_complete)
    throw Error(kRefused, in.point.native(), "it contains a folder that you have no permission to list",
                "check the permissions");
  // Also handle the shrunk files that no longer have a path in the folder. In the store, each such path is a
  // placeholder symlink, and a process that bypasses the mount may have moved the symlink away. A process bypasses the
  // mount if it entered the folder before the folder was mounted.
  const std::vector<HeldFile> held_files = in.is_whole ? folder.ListHeld() : std::vector<HeldFile>();
  for (const HeldFile& held : held_files) {
    if (all_names.contains(held.key())) continue;
    if (const auto empty = LinkStatus(held.empty_inode()); empty && empty->st_nlink > 1) {
      // The file has no name in this folder, yet its inode has another link. That happens after `cp -al` of the store:
      // the link belongs to the other copy. So the user has deleted the file from this copy, and it can be dropped.
      DeleteHeldFile(held);
      continue;
    }
    const Path name = folder.tree() / ("recovered-" + held.key());
    CreateHardLink(held.link(), name);
    all_names[held.key()] = {name};
  }
  for (const auto& file : all_names) {
    if (!in.is_whole && std::ranges::none_of(file.second, is_named)) continue;
    const auto shown = [&](const Path& name) { return in.point / name.lexically_relative(folder.tree()); };
    report.Attempt(shown(file.second.front()), [&] {
      const HeldFile held(folder.folder(), file.first);
      const std::optional<ShrunkFile> shrunk = held.Read();
      if (shrunk) {
        if (!in.is_whole) ExemptFromBackgroundShrinking(folder, held, *shrunk);
        job.total_bytes += shrunk->size;
        Refill(held, *shrunk, *packs->Get(shrunk->sha256, shrunk->size), shrunk->size, job);
        MarkPlain(held);
      }
      ReleaseInode(held, file.second);
      if (in.is_whole) DeleteHeldFile(held);
      if (!shrunk) return;
      for (const Path& name : file.second) report.restored.push_back({shown(name), shrunk->sha256, shrunk->size});
    });
  }
}

}  // namespace tensormount::store
