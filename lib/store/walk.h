#pragma once

// Finds the files under the paths that the user named.
//
// The walk never enters a tensormount mount, whose daemon may be dead, but reads the tree in the store that backs it.
// So each file has a real path in that tree, and a `shown` path through the mount for messages.

#include <exception>
#include <span>
#include <vector>

#include "store/shrunk_folder.h"

namespace tensormount::store {

// Shrinking a smaller file would not make up for the overhead of a pack and a record.
inline constexpr uint64_t kSmallestFile = kMiB;

struct FoundFile {
  const Path& path() const { return names.front(); }

  std::vector<Path> names;     // The file's hard links that the walk found.
  std::vector<Path> symlinks;  // The symlinks that point to the file, as the user sees their paths.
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
  std::vector<Path> symlinks;  // The symlinks that point to the file.
};

struct Failure {
  Path path;
  std::exception_ptr cause;
};

// The files that a command skipped or failed on. A problem with one file does not stop the command.
struct Problems {
  // Runs `work`, and adds any Error that it throws to `failures`.
  void Attempt(const Path& path, const std::function<void()>& work);
  // The same, but ignores the error if the file has been deleted or renamed meanwhile.
  void Attempt(const FoundFile& file, const std::function<void()>& work);
  void Append(const Problems& more);

  std::vector<LeftAlone> left_alone;
  std::vector<Failure> failures;
};

// A shrunk folder that the walk reached.
struct FoundFolder {
  ShrunkFolder folder;
  Path point;
  bool is_whole = false;  // One of the named paths is this folder, or contains it.
};

struct Found : Problems {
  // Returns the folder whose tree in the store contains `path`, or null.
  const FoundFolder* FolderHolding(const Path& path) const;

  std::vector<FoundFolder> folders;
  std::vector<FoundFile> files;  // In natural order, so that each checkpoint of a run comes after the one before.
  std::vector<FoundShrunkFile> shrunk;
  std::vector<FoundLink> links;
  std::vector<Path> leftovers;
  uint64_t small_files = 0;
  uint64_t small_bytes = 0;
  uint64_t disk_bytes = 0;  // The total of all entries, as `du` counts it.
};

// Throws if one of `paths` does not exist, or is inside a store.
void RequireGoodPaths(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Follows a symlink only if it is one of `paths`, or its target is inside `paths` or in the same Hub cache.
// `named_store` is the value of --store.
Found FindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);
// Like FindFiles, but first clears away the temporary files that killed commands left behind.
Found TidyAndFindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Finds all files of one shrunk folder, whether or not it is mounted.
Found FindFilesIn(const FoundFolder& folder, const Runtime& runtime);

// Makes `path` absolute and resolves its symlinks, but stops at a symlink that points into a store.
Path Resolved(const std::string& path, const Path& named_store);
bool IsStore(const Path& folder);

}  // namespace tensormount::store
