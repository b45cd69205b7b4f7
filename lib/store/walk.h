#pragma once

#include <exception>
#include <span>
#include <vector>

#include "store/store.h"

// What is under the PATHs that the user named. It never looks into a store's mount, which may be dead.
namespace tensormount::store {

// Less would not repay a pack, a record and a link.
inline constexpr uint64_t kSmallestFile = kMiB;

struct FoundFile {
  const Path& path() const { return names.front(); }

  std::vector<Path> names;     // Its hard links, as far as they were found.
  std::vector<Path> symlinks;  // Those that lead to it.
  struct stat status;
};

struct FoundLink {
  Path path;
  Link link;
};

struct LeftAlone {
  static LeftAlone Of(const FoundFile& file, std::string reason);

  Path path;
  uint64_t bytes = 0;
  std::string reason;
  std::vector<Path> symlinks;  // Those that lead to it.
};

struct Failure {
  Path path;
  std::exception_ptr cause;
};

// What a command did not do. One file's trouble does not stop it.
struct Omissions {
  // Runs `work`, and notes its failure.
  void Attempt(const Path& path, const std::function<void()>& work);

  std::vector<LeftAlone> left_alone;
  std::vector<Failure> failures;
};

struct Found : Omissions {
  std::vector<FoundFile> files;  // In natural order, so that each checkpoint of a run comes after the one before.
  std::vector<FoundLink> links;
  std::vector<Path> leftovers;
  uint64_t small_files = 0;
  uint64_t small_bytes = 0;
  uint64_t disk_bytes = 0;  // Of everything, as `du` counts it.
};

// It follows a symlink that is named, or that stays inside the PATHs or its own Hub cache. Throws if a PATH is absent.
Found FindFiles(std::span<const std::string> paths, const Store& store, const Runtime& runtime);
// The same, after clearing away what a killed command has left there.
Found TidyAndFindFiles(std::span<const std::string> paths, const Store& store, const Runtime& runtime);

}  // namespace tensormount::store
