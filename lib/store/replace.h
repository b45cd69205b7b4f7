#pragma once

#include <functional>
#include <optional>

#include "base/file.h"

// Puts one entry in the place of another. Whatever somebody else puts there meanwhile stays.
namespace tensormount::store {

[[noreturn]] void FailChangedMeanwhile(std::string_view file);

std::optional<FileId> IdAt(const Path& path);
void CreateHardLink(const Path& existing, const Path& path);

// Gives the folder that holds `inside` its time back, by which trainers tell the newest checkpoint.
class KeptFolderTime {
 public:
  explicit KeptFolderTime(const Path& inside) : folder_(inside.parent_path()), status_(LinkStatus(folder_)) {}
  ~KeptFolderTime();
  KeptFolderTime(const KeptFolderTime&) = delete;
  KeptFolderTime& operator=(const KeptFolderTime&) = delete;

 private:
  Path folder_;
  std::optional<struct stat> status_;
};

// What has just been made aside, to take a file's place. It goes again if it does not.
class Replacement {
 public:
  explicit Replacement(const Path& aside) : aside_(aside), id_(IdAt(aside).value_or(FileId())) {}
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  // `is_expected` is asked of what is at `path` before, and again once that has been moved aside.
  void Displace(const Path& path, const std::function<bool(const Path&)>& is_expected) const;

 private:
  Path aside_;
  FileId id_;
};

}  // namespace tensormount::store
