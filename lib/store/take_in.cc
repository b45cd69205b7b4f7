#include "store/take_in.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/mount_table.h"
#include "open/mount_note.h"
#include "output/disk.h"
#include "store/copy_tree.h"
#include "store/holding.h"
#include "store/replace.h"

namespace tensormount::store {
namespace {

bool IsAcrossDisks(const Error& failure) { return failure.details().system_code == EXDEV; }

// Returns a temporary path next to the mount point, and so on the same filesystem.
Path TemporaryPathBeside(const Path& point, const ShrunkFolder& folder) {
  return point.parent_path() / (".tensormount-" + folder.folder().filename().native());
}

void MakeMountPoint(const Path& point, const ShrunkFolder& folder) {
  disk::CreateFolders(point, S_IRWXU);
  WriteNote(point, folder.folder());
  disk::Sync(point.parent_path());
}

// Sets the restrictive mode of an unmounted mount point, which UnlockedMountPoint does in its destructor.
void CloseMountPoint(const Path& point) { const UnlockedMountPoint locked_at_its_end(point); }

// The directory is removed only if it contains nothing but its note file.
void RemoveMountPoint(const Path& point) {
  const UnlockedMountPoint unlocked(point);
  disk::RemoveFile(point / kNoteName);
  rmdir(point.c_str());
}

// Swaps two directories, atomically if the filesystem can. Otherwise it takes three renames through `spare`, an unused
// path next to `inner`.
void SwapFolders(const Path& inner, const Path& outer, const Path& spare) {
  if (!disk::Exchange(inner, outer)) {
    disk::Rename(outer, spare);
    disk::Rename(inner, outer);
    disk::Rename(spare, inner);
  }
  disk::Sync(inner.parent_path());
  disk::Sync(outer.parent_path());
}

void CopyIn(const Path& path, const ShrunkFolder& folder, Runtime& runtime) {
  RequireNoOutsideLinks(path);
  const Key before = StateOfTree(path);
  CopyTree(path, folder.copy(), runtime);
  const Path aside = TemporaryPathBeside(path, folder);
  const Path spare = Path(aside) += ".old";
  MakeMountPoint(aside, folder);
  bool is_swapped = false;
  try {
    if (StateOfTree(path) != before) FailChangedMeanwhile(path.native());
    SwapFolders(aside, path, spare);
    is_swapped = true;
    if (StateOfTree(aside) != before) FailChangedMeanwhile(path.native());
  } catch (const Error&) {
    if (is_swapped) SwapFolders(aside, path, spare);
    if (ReadNote(aside) == folder.folder()) RemoveMountPoint(aside);
    throw;
  }
  disk::Rename(folder.copy(), folder.tree());
  disk::Sync(folder.folder());
  RemoveTree(aside);
}

void CopyOut(const ShrunkFolder& folder, const Path& path, Runtime& runtime) {
  const Path aside = TemporaryPathBeside(path, folder);
  if (LinkStatus(aside)) {
    throw Error(kRefused, aside.native(), "a command that was killed has left this copy of " + path.native(),
                "delete it, unless you miss something there");
  }
  try {
    CopyTree(folder.tree(), aside, runtime);
  } catch (const std::exception&) {
    RemoveTree(aside);
    throw;
  }
  disk::Rename(folder.tree(), folder.copy());
  disk::Sync(folder.folder());
  SwapFolders(aside, path, Path(aside) += ".old");
  RemoveMountPoint(aside);
}

void MoveAcrossDisks(const Path& from, const Path& to, Runtime& runtime) try {
  disk::RenameToNewName(from, to);
} catch (const Error& failure) {
  if (!IsAcrossDisks(failure)) throw;
  CopyTree(from, to, runtime);
  RemoveTree(from);
}

// Moves `stray` into `folder`, merging directories. It never overwrites: on a name clash, it appends `mark` and a
// number.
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

// The entries that tensormount itself creates in a shrunk folder's directory in the store.
constexpr std::array kShrunkFolderEntries = {"files",       "copy",        "point",   "held",
                                             "folder.json", ".unfinished", "packing", "lock"};

// Moves misplaced files to where their writer meant them to go. Root can write into an unmounted mount point whatever
// its mode. And for a process that entered the folder before it was mounted, ".." is a directory in the store.
void MoveStrays(const ShrunkFolder& folder, const Path& point, Runtime& runtime) {
  for (const std::string& name : NamesIn(point, point)) {
    if (!name.starts_with(kNoteName)) MoveStray(point / name, folder.tree(), "written-while-unmounted", runtime);
  }
  for (const std::string& name : NamesIn(folder.folder(), folder.folder())) {
    if (std::ranges::count(kShrunkFolderEntries, name) == 0)
      MoveStray(folder.folder() / name, point.parent_path(), "written-beneath-the-mount", runtime);
  }
}

void RequireMountPoint(const FolderSettings& settings, const ShrunkFolder& folder) {
  const Path& point = settings.path;
  if (folder.HasNoteAt(point)) return;
  const std::string elsewhere = "give it another place with `tensormount store move`";
  // Two folders can claim one path, as in a backup of the store that keeps deleted files.
  for (const ShrunkFolder& other : ShrunkFolder::AllIn(folder.store())) {
    if (other == folder || !other.IsInUse() || other.ReadSettings().path != point) continue;
    throw Error(kAmbiguous, point.native(),
                "two folders of the store belong here, " + folder.folder().native() + " and " + other.folder().native(),
                "give one of those as OLD to `tensormount store move`");
  }
  const bool is_disk_away =
      FilesystemOf(point).point != settings.disk && IsWithin(settings.disk, FilesystemOf(point).point);
  if (is_disk_away || !LinkStatus(point.parent_path())) {
    throw Error(
        kAbsent, point.native(),
        is_disk_away ? "its disk is not mounted at " + settings.disk.native() : "the folder that held it is gone",
        "bring that back, run `tensormount shrink` on its new path if it was renamed, or " + elsewhere);
  }
  const auto is_note = [](const std::string& name) { return name == std::string(kNoteName) + ".new"; };
  if (LinkStatus(point) && !(disk::IsFolder(point) && std::ranges::all_of(NamesIn(point, point), is_note))) {
    throw Error(kRefused, point.native(), "something else is in the place of this shrunk folder",
                "move that away, or " + elsewhere);
  }
  MakeMountPoint(point, folder);
}

void RemoveIfUnused(const ShrunkFolder& folder) {
  if (folder.IsInUse()) return;
  // The order ensures that IsInUse stays false if the process is killed part way.
  if (LinkStatus(folder.tree())) disk::Rename(folder.tree(), folder.folder() / "point");
  for (const char* part : kShrunkFolderEntries) RemoveTree(folder.folder() / part);
  rmdir(folder.folder().c_str());
}

}  // namespace

ShrunkFolder MoveIntoStore(const FolderSettings& settings, const Store& store, Runtime& runtime) {
  store.Create();
  const File store_lock = store.Lock(runtime);
  RemoveUnusedFolders(store);
  const Path& path = settings.path;
  if (ShrunkFolder::Mounted().contains(path) || ReadNote(path)) FailChangedMeanwhile(path.native());
  ShrunkFolder folder(store.shrunk_folders() / RandomKey());
  const DirectoryMtimeGuard time(path);
  try {
    disk::CreateFolders(folder.held(), S_IRWXU);
    const File lock = folder.Lock();
    folder.Write(settings);
    disk::Sync(store.shrunk_folders());
    const Path point = folder.folder() / "point";
    MakeMountPoint(point, folder);
    disk::Rename(point, folder.tree());
    disk::Sync(folder.folder());
    try {
      if (!disk::Exchange(folder.tree(), path)) {
        disk::Rename(folder.tree(), point);
        disk::Rename(path, folder.tree());
        disk::Rename(point, path);
      }
    } catch (const Error& failure) {
      if (!IsAcrossDisks(failure)) throw;
      if (LinkStatus(folder.tree())) disk::Rename(folder.tree(), point);
      CopyIn(path, folder, runtime);
    }
    CloseMountPoint(path);
    disk::Sync(folder.folder());
    disk::Sync(path.parent_path());
  } catch (const std::exception&) {
    RemoveIfUnused(folder);
    throw;
  }
  return folder;
}

Path Prepare(const ShrunkFolder& folder, Runtime& runtime) {
  const FolderSettings settings = folder.ReadSettings();
  RequireMountPoint(settings, folder);
  if (!LinkStatus(folder.tree())) disk::Rename(folder.copy(), folder.tree());
  TidyHeldFiles(folder, runtime);
  const UnlockedMountPoint unlocked(settings.path);
  UpdateNote(settings.path, folder.folder());
  MoveStrays(folder, settings.path, runtime);
  return settings.path;
}

void MoveOutOfStore(const ShrunkFolder& folder, Runtime& runtime) {
  const Path path = Prepare(folder, runtime);
  if (!folder.ListHeld().empty()) FailChangedMeanwhile(path.native());
  {
    const DirectoryMtimeGuard time(path);
    const UnlockedMountPoint unlocked(path);
    try {
      if (!disk::Exchange(folder.tree(), path)) {
        disk::RemoveFile(path / kNoteName);
        disk::Rename(folder.tree(), path);
      }
    } catch (const Error& failure) {
      if (!ReadNote(path)) WriteNote(path, folder.folder());
      if (!IsAcrossDisks(failure)) throw;
      CopyOut(folder, path, runtime);
    }
  }
  disk::Sync(path.parent_path());
  disk::Sync(folder.folder());
  RemoveIfUnused(folder);
}

void Move(const ShrunkFolder& folder, const Path& path, Runtime& runtime) {
  FolderSettings settings = folder.ReadSettings();
  const Path old = settings.path;
  const bool has_old = folder.HasNoteAt(old);
  if (has_old) Prepare(folder, runtime);
  MakeMountPoint(path, folder);
  CloseMountPoint(path);
  settings.path = path;
  settings.disk = FilesystemOf(path).point;
  folder.Write(settings);
  if (has_old) RemoveMountPoint(old);
}

void NoteMountPoint(const ShrunkFolder& folder, const Path& point) {
  FolderSettings settings = folder.ReadSettings();
  if (settings.path == point) return;
  const std::optional<Path> mounted = folder.mount_point();
  if (mounted != point && (mounted || folder.HasNoteAt(settings.path))) {
    throw Error(kAmbiguous, point.native(),
                "it holds only a copy of the note of the shrunk folder " + settings.path.native(),
                "name that folder, and copy it while it is mounted");
  }
  settings.path = point;
  settings.disk = FilesystemOf(point.parent_path()).point;
  folder.Write(settings);
}

void RemoveUnusedFolders(const Store& store) {
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (folder.IsInUse()) continue;
    if (const std::optional<File> lock = folder.TryLock({})) RemoveIfUnused(folder);
  }
}

}  // namespace tensormount::store
