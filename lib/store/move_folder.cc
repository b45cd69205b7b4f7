#include "store/move_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/mount_table.h"
#include "open/mount_note.h"
#include "output/disk.h"
#include "store/copy_tree.h"
#include "store/folder_mount_point.h"
#include "store/replace.h"

namespace tensormount::store {
namespace {

// Returns a temporary path next to the mount point, and so on the same filesystem.
Path TemporaryPathBeside(const Path& point, const ShrunkFolder& folder) {
  return point.parent_path() / (".tensormount-" + folder.folder().filename().native());
}

// Swaps two directories, atomically if the filesystem supports that. If it does not, the swap takes three renames, and
// uses `spare`, an unused path next to `inner`.
void SwapFolders(const Path& inner, const Path& outer, const Path& spare) {
  if (!disk::Exchange(inner, outer)) {
    disk::Rename(outer, spare);
    disk::Rename(inner, outer);
    disk::Rename(spare, inner);
  }
  disk::Sync(inner.parent_path());
  disk::Sync(outer.parent_path());
}

// Moves the directory `path` into a store on another filesystem, by copying it and then deleting the original.
void CopyIn(const Path& path, const ShrunkFolder& folder, Runtime& runtime) {
  RequireNoOutsideLinks(path);
  const Key before = StateOfTree(path);
  CopyTree(path, folder.copy(), runtime);
  const Path temporary = TemporaryPathBeside(path, folder);
  const Path spare = temporary.native() + ".old";
  MakeMountPoint(temporary, folder);
  bool is_swapped = false;
  try {
    if (StateOfTree(path) != before) FailChangedMeanwhile(path.native());
    SwapFolders(temporary, path, spare);
    is_swapped = true;
    if (StateOfTree(temporary) != before) FailChangedMeanwhile(path.native());
  } catch (const Error&) {
    if (is_swapped) SwapFolders(temporary, path, spare);
    if (ReadNote(temporary) == folder.folder()) RemoveMountPoint(temporary);
    throw;
  }
  disk::Rename(folder.copy(), folder.tree());
  disk::Sync(folder.folder());
  RemoveTree(temporary);
}

// Copies the folder's files out of the store to `path`, which is on another filesystem. The store's copy remains,
// renamed to folder.copy(), until RemoveIfUnused deletes it.
void CopyOut(const ShrunkFolder& folder, const Path& path, Runtime& runtime) {
  const Path temporary = TemporaryPathBeside(path, folder);
  if (LinkStatus(temporary)) {
    throw Error(kRefused, temporary.native(), "an interrupted command left this copy of " + path.native(),
                "check that it has nothing that you need, and delete it");
  }
  try {
    CopyTree(folder.tree(), temporary, runtime);
  } catch (const std::exception&) {
    RemoveTree(temporary);
    throw;
  }
  disk::Rename(folder.tree(), folder.copy());
  disk::Sync(folder.folder());
  SwapFolders(temporary, path, temporary.native() + ".old");
  RemoveMountPoint(temporary);
}

void RemoveIfUnused(const ShrunkFolder& folder) {
  if (folder.IsInUse()) return;
  // Rename the tree before deleting it. Otherwise a kill could leave a half-deleted tree, and IsInUse would mistake
  // that tree for the user's files.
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
    ProtectMountPoint(path);
    disk::Sync(folder.folder());
    disk::Sync(path.parent_path());
  } catch (const std::exception&) {
    RemoveIfUnused(folder);
    throw;
  }
  return folder;
}

void MoveOutOfStore(const ShrunkFolder& folder, Runtime& runtime) {
  // The caller may have called PrepareFolder already. But restoring is slow, and files may have been written into the
  // unmounted mount point since then.
  const Path path = PrepareFolder(folder, runtime);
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

void ChangeMountPoint(const ShrunkFolder& folder, const Path& path, Runtime& runtime) {
  FolderSettings settings = folder.ReadSettings();
  const Path old = settings.path;
  const bool has_old = folder.HasNoteAt(old);
  if (has_old) PrepareFolder(folder, runtime);
  MakeMountPoint(path, folder);
  ProtectMountPoint(path);
  settings.path = path;
  settings.disk = FilesystemOf(path).point;
  folder.Write(settings);
  if (has_old) RemoveMountPoint(old);
}

void RemoveUnusedFolders(const Store& store) {
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (folder.IsInUse()) continue;
    if (const std::optional<File> lock = folder.TryLock({})) RemoveIfUnused(folder);
  }
}

}  // namespace tensormount::store
