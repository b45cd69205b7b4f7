#pragma once

#include <exception>
#include <span>
#include <vector>

#include "store/shrunk_folder.h"

// What is under the PATHs that the user named. It never looks into one of our mounts, which may be dead, but into the
// tree beneath. So a file has a path there, and one by which it is shown to the user.
namespace tensormount::store {

// Less would not repay a pack and a record.
inline constexpr uint64_t kSmallestFile = kMiB;

struct FoundFile {
  const Path& path() const { return names.front(); }

  std::vector<Path> names;     // Its hard links, as far as they were found.
  std::vector<Path> symlinks;  // Those that lead to it, as they are shown.
  struct stat status;
  Path shown;
};

struct FoundLink {
  Path path;
  Link link;
  Path shown;
};

struct FoundShrunkFile {
  Path path;
  std::string key;
  Path shown;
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
  // The same, but it is no failure if the file has been deleted or renamed meanwhile.
  void Attempt(const FoundFile& file, const std::function<void()>& work);
  void Append(const Omissions& more);

  std::vector<LeftAlone> left_alone;
  std::vector<Failure> failures;
};

// A shrunk folder that the PATHs lead into.
struct FoundFolder {
  ShrunkFolder folder;
  Path point;
  bool is_whole = false;  // A PATH is that folder, or holds it.
};

struct Found : Omissions {
  // Of a path in a tree. Null for any other.
  const FoundFolder* FolderHolding(const Path& path) const;

  std::vector<FoundFolder> folders;
  std::vector<FoundFile> files;  // In natural order, so that each checkpoint of a run comes after the one before.
  std::vector<FoundShrunkFile> shrunk;
  std::vector<FoundLink> links;
  std::vector<Path> leftovers;
  uint64_t small_files = 0;
  uint64_t small_bytes = 0;
  uint64_t disk_bytes = 0;  // Of everything, as `du` counts it.
};

// Throws if a PATH is absent, or part of a store.
void RequireGoodPaths(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// It follows a symlink that is named, or that stays inside the PATHs or its own Hub cache.
// `named_store` is what --store says.
Found FindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);
// The same, after clearing away what a killed command has left there.
Found TidyAndFindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// All of one shrunk folder, wherever it is mounted or would be.
Found FindFilesIn(const FoundFolder& folder, const Runtime& runtime);

// A PATH, absolute and with its symlinks followed, short of a link into a store.
Path Resolved(const std::string& path, const Path& named_store);
bool IsStore(const Path& folder);

}  // namespace tensormount::store
