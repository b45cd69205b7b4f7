#include "store/folder_mount_point.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/mount_table.h"
#include "open/mount_note.h"
#include "output/disk.h"
#include "store/copy_tree.h"
#include "store/held_file_steps.h"

namespace tensormount::store {
namespace {

void MoveAcrossDisks(const Path& from, const Path& to, Runtime& runtime) try {
  disk::RenameToNewName(from, to);
} catch (const Error& failure) {
  if (!IsAcrossDisks(failure)) throw;
  CopyTree(from, to, runtime);
  RemoveTree(from);
}

// Moves `stray` into `folder`, merging directories of the same name. Never overwrites a file: if the name is taken, the
// moved file is called NAME.<mark>-<number>.
void MoveStray(const Path& stray, const Path& folder, std::string_view mark, Runtime& runtime) {
  const std::string name = stray.filename();
  if (disk::IsFolder(stray) && disk::IsFolder(folder / name)) {
    for (const std::string& inner : NamesIn(stray, stray)) MoveStray(stray / inner, folder / name, mark, runtime);
    rmdir(stray.c_str());
    return;
  }
  std::string free_name = name;
  for (int number = 1; LinkStatus(folder / free_name); ++number)
    free_name = fmt::format("{}.{}-{}", name.substr(0, 200), mark, number);
  MoveAcrossDisks(stray, folder / free_name, runtime);
  disk::Sync(folder);
  if (free_name != name)
    runtime.Warn(fmt::format("the name of {} is taken in its folder, so it is now {}", stray.native(), free_name));
}

// Moves two kinds of misplaced file to their intended place:
// - Root can write files into the mount point while the folder is unmounted. These are moved into the folder.
// - A process that entered the folder before it was mounted is now inside the store, so its writes to "../NAME" land
//   in the store. These files are moved to the mount point's parent.
void MoveStrays(const ShrunkFolder& folder, const Path& point, Runtime& runtime) {
  for (const std::string& name : NamesIn(point, point)) {
    if (!name.starts_with(kNoteName)) MoveStray(point / name, folder.tree(), "written-while-unmounted", runtime);
  }
  for (const std::string& name : NamesIn(folder.folder(), folder.folder())) {
    if (std::ranges::count(kShrunkFolderEntries, name) == 0)
      MoveStray(folder.folder() / name, point.parent_path(), "written-beneath-the-mount", runtime);
  }
}

// Makes sure that the folder's mount point exists and contains its note file. The note gives the folder's location in
// the store. Throws if the mount point cannot safely be created.
void RequireMountPoint(const FolderSettings& settings, const ShrunkFolder& folder) {
  const Path& point = settings.path;
  if (folder.HasNoteAt(point)) return;
  const std::string elsewhere = "give the folder a new path with `tensormount store move`";
  // Two shrunk folders can have the same mount point. For example, a backup of the store may still contain a folder
  // that has since been deleted and created again.
  for (const ShrunkFolder& other : ShrunkFolder::AllIn(folder.store())) {
    if (other == folder || !other.IsInUse() || other.ReadSettings().path != point) continue;
    throw Error(kAmbiguous, point.native(),
                "two folders in the store have this mount point, " + folder.folder().native() + " and " +
                    other.folder().native(),
                "move one of them, by passing its path in the store to `tensormount store move`");
  }
  const bool is_disk_away =
      FilesystemOf(point).point != settings.disk && IsWithin(settings.disk, FilesystemOf(point).point);
  if (is_disk_away || !LinkStatus(point.parent_path())) {
    throw Error(
        kAbsent, point.native(),
        is_disk_away ? "its disk is not mounted at " + settings.disk.native() : "its parent folder is gone",
        "bring that back, run `tensormount shrink` on the folder's new path if a parent was renamed, or " + elsewhere);
  }
  const auto is_note = [](const std::string& name) { return name == std::string(kNoteName) + ".new"; };
  if (LinkStatus(point) && !(disk::IsFolder(point) && std::ranges::all_of(NamesIn(point, point), is_note))) {
    throw Error(kRefused, point.native(), "another file or folder is at this shrunk folder's mount point",
                "move that away, or " + elsewhere);
  }
  MakeMountPoint(point, folder);
}

}  // namespace

void MakeMountPoint(const Path& point, const ShrunkFolder& folder) {
  disk::CreateFolders(point, S_IRWXU);
  WriteNote(point, folder.folder());
  disk::Sync(point.parent_path());
}

void ProtectMountPoint(const Path& point) {
  const UnlockedMountPoint unlocked(point);  // The destructor of `unlocked` sets the restrictive mode.
}

void RemoveMountPoint(const Path& point) {
  const UnlockedMountPoint unlocked(point);
  disk::RemoveFile(point / kNoteName);
  rmdir(point.c_str());
}

Path PrepareFolder(const ShrunkFolder& folder, Runtime& runtime) {
  const FolderSettings settings = folder.ReadSettings();
  RequireMountPoint(settings, folder);
  if (!LinkStatus(folder.tree())) disk::Rename(folder.copy(), folder.tree());
  RecoverHeldFiles(folder, runtime);
  const UnlockedMountPoint unlocked(settings.path);
  UpdateNote(settings.path, folder.folder());
  MoveStrays(folder, settings.path, runtime);
  return settings.path;
}

void RecordMountPoint(const ShrunkFolder& folder, const Path& point) {
  FolderSettings settings = folder.ReadSettings();
  if (settings.path == point) return;
  const std::optional<Path> mounted = folder.mount_point();
  if (mounted != point && (mounted || folder.HasNoteAt(settings.path))) {
    throw Error(kAmbiguous, point.native(),
                "it is only a copy of the empty mount point of the shrunk folder " + settings.path.native(),
                "use that folder instead; to copy its files, mount it first");
  }
  settings.path = point;
  settings.disk = FilesystemOf(point.parent_path()).point;
  folder.Write(settings);
}

void ResetDamagedSettings(const ShrunkFolder& folder, const Path& point, const Runtime& runtime) {
  if (UnlessFailsWith(kCorrupt, [&] { return folder.ReadSettings(); })) return;
  // Prefer the place where the folder is mounted, because `point` may be only a copy of the empty mount point.
  const Path path = folder.mount_point().value_or(point);
  folder.Write({.path = path, .disk = FilesystemOf(path.parent_path()).point, .after = std::nullopt});
  runtime.Warn(path.native() + ": its saved options, such as --after, were damaged and have been reset");
}

}  // namespace tensormount::store
