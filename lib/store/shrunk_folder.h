#pragma once

// The part of a store that belongs to one shrunk folder: its settings, directory tree and locks.

#include <chrono>
#include <map>

#include "open/held_file.h"
#include "store/store.h"

namespace tensormount::store {

struct FolderSettings {
  Path path;  // Where the shrunk folder is mounted.
  Path disk;  // The mount point of the filesystem that `path` is on.
  // How long a file must be unchanged before it is shrunk in the background. Nullopt turns background shrinking off.
  std::optional<std::chrono::seconds> after = std::chrono::minutes(10);
  std::vector<std::string> exclude;
  uint32_t parity = 1;
  std::vector<std::string> mount_options;
  // The inode number and mtime in seconds of each file that the user restored. Background shrinking skips these files.
  std::set<std::pair<uint64_t, int64_t>> restored;
};

// In the store's copy of a folder, each name of a shrunk file is a placeholder symlink. This lists the paths of those
// symlinks, grouped by the key that identifies the shrunk file.
struct HeldNames {
  std::map<std::string, std::vector<Path>> by_key;
  bool is_complete = true;  // False if some directory or symlink could not be read.
};

// One shrunk folder's directory in a store, STORE/folders/KEY.
class ShrunkFolder {
 public:
  // Lists the store's shrunk folders, including any that a killed command left half created or half removed.
  static std::vector<ShrunkFolder> AllIn(const Store& store);
  // Maps the mount point of each mounted shrunk folder to its directory in the store.
  static std::map<Path, Path> Mounted();

  explicit ShrunkFolder(Path folder) : folder_(std::move(folder)), tree_(folder_ / "files") {}
  auto operator<=>(const ShrunkFolder&) const = default;

  const Path& folder() const { return folder_; }
  Store store() const { return Store(folder_.parent_path().parent_path()); }
  // The directory in the store that holds the folder's files. The mount passes filesystem calls through to it.
  const Path& tree() const { return tree_; }
  // The temporary path of tree() while that directory is being copied to or from another filesystem.
  Path copy() const { return folder_ / "copy"; }
  Path held() const { return folder_ / "held"; }

  FolderSettings ReadSettings() const;
  void Write(const FolderSettings& settings) const;
  // False if the user's folder was never moved into the store, or has been moved back out.
  bool IsInUse() const;
  // Whether the directory `point` is this folder's unmounted mount point, judging by the note file that `point`
  // contains.
  bool HasNoteAt(const Path& point) const;
  // The current mount point, or nullopt if the folder is unmounted or hidden by another mount.
  std::optional<Path> mount_point() const;

  std::vector<HeldFile> ListHeld() const;
  HeldNames FindHeldNames() const;

  // Takes the folder's main lock. The folder's daemon holds this lock, and so does a command that changes the files of
  // the unmounted folder. Returns nullopt if another process still holds the lock after `timeout`.
  [[nodiscard]] std::optional<File> TryLock(std::chrono::milliseconds timeout) const;
  // Like TryLock, but throws if the lock is not free within five seconds.
  [[nodiscard]] File Lock() const;
  // Takes the lock for shrinking the folder's files or changing its settings. The lock stops two processes from
  // shrinking the same file at once. Each would skip the file, because the other process has it open.
  [[nodiscard]] File LockForPacking(const Runtime& runtime) const;

 private:
  Path folder_;
  Path tree_;
};

// Returns a new key for a shrunk file or folder: 32 random hex digits.
std::string RandomKey();

// The entries that tensormount itself creates in a shrunk folder's directory in the store.
inline constexpr std::array kShrunkFolderEntries = {"files",       "copy",        "point",   "held",
                                                    "folder.json", ".unfinished", "packing", "lock"};

}  // namespace tensormount::store
