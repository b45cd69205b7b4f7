#pragma once

// Replaces a directory entry without destroying a file that another process puts there at the same time.

#include <functional>
#include <optional>

#include "base/file.h"

namespace tensormount::store {

[[noreturn]] void FailChangedMeanwhile(std::string_view file);

// Returns the device and inode number of `path`, without following a symlink, or nullopt if it does not exist.
std::optional<FileId> IdAt(const Path& path);
void CreateHardLink(const Path& existing, const Path& path);

// On destruction, restores the mtime of the directory that contains `inside`. Training tools use a directory's mtime to
// find the newest checkpoint, so shrinking or restoring a file must not change it.
class DirectoryMtimeGuard {
 public:
  explicit DirectoryMtimeGuard(const Path& inside) : folder_(inside.parent_path()), status_(LinkStatus(folder_)) {}
  ~DirectoryMtimeGuard();
  DirectoryMtimeGuard(const DirectoryMtimeGuard&) = delete;
  DirectoryMtimeGuard& operator=(const DirectoryMtimeGuard&) = delete;

 private:
  Path folder_;
  std::optional<struct stat> status_;
};

// Owns a new file at a temporary path, which is to replace another file. The destructor deletes the new file if it has
// not been moved into place.
class Replacement {
 public:
  explicit Replacement(const Path& temporary) : temporary_(temporary), id_(IdAt(temporary).value_or(FileId())) {}
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  // Moves the new file to `path`, and deletes the old file that was there. `is_expected` is called on the old file both
  // before and after the two files are swapped. If either call returns false, the old file is kept and Displace throws.
  void Displace(const Path& path, const std::function<bool(const Path&)>& is_expected) const;

 private:
  Path temporary_;
  FileId id_;
};

}  // namespace tensormount::store
