#pragma once

#include <chrono>
#include <map>

#include "open/held_file.h"
#include "store/store.h"

namespace tensormount::store {

struct FolderSettings {
  Path path;  // Where it is mounted.
  Path disk;  // The mount point of the filesystem that `path` is on.
  // How long a file must be unchanged before it is shrunk in the background. None for never.
  std::optional<std::chrono::seconds> after = std::chrono::minutes(10);
  std::vector<std::string> exclude;
  uint32_t parity = 1;
  std::vector<std::string> mount_options;
  // The inode number and second of modification of each file that was restored, which the background leaves plain.
  std::set<std::pair<uint64_t, int64_t>> restored;
};

// The names of the held files in a tree.
struct HeldNames {
  std::map<std::string, std::vector<Path>> by_key;
  bool is_complete = true;  // False if a folder may not be listed.
};

// What a store keeps of one shrunk folder.
class ShrunkFolder {
 public:
  // With those that a killed command has left unfinished.
  static std::vector<ShrunkFolder> AllIn(const Store& store);
  // The folder in the store for each place where one is mounted.
  static std::map<Path, Path> Mounted();

  explicit ShrunkFolder(Path folder) : folder_(std::move(folder)), tree_(folder_ / "files") {}
  auto operator<=>(const ShrunkFolder&) const = default;

  const Path& folder() const { return folder_; }
  Store store() const { return Store(folder_.parent_path().parent_path()); }
  // All of its entries, as ordinary files.
  const Path& tree() const { return tree_; }
  // The tree's name while it is copied from another disk, or to one.
  Path copy() const { return folder_ / "copy"; }
  Path held() const { return folder_ / "held"; }

  FolderSettings ReadSettings() const;
  void Write(const FolderSettings& settings) const;
  // False if it was never taken in, or has been given back.
  bool IsInUse() const;
  bool IsNotedAt(const Path& point) const;
  // Where it is mounted now, if it is and nothing covers it.
  std::optional<Path> mount_point() const;

  std::vector<HeldFile> ListHeld() const;
  HeldNames FindHeldNames() const;

  // Its daemon holds this, or else a command that works on its tree. None if it is still taken after that long.
  [[nodiscard]] std::optional<File> TryLock(std::chrono::milliseconds patience) const;
  // The same, but it throws.
  [[nodiscard]] File Lock() const;
  // Held by whoever is shrinking its files, since a file that another process has open is not shrunk, and by
  // whoever is changing its settings.
  [[nodiscard]] File LockForPacking(const Runtime& runtime) const;

 private:
  Path folder_;
  Path tree_;
};

// 32 hex digits.
std::string RandomKey();

}  // namespace tensormount::store
