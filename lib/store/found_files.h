#pragma once

// The files that a directory search has found, and the files that a command has skipped or failed on.
//
// A file in a shrunk folder has two paths: its real `path` in the store, and a `shown` path through the mount, for
// messages.

#include <exception>
#include <vector>

#include "store/shrunk_folder.h"

namespace tensormount::store {

// An ordinary file that is not shrunk yet, and is large enough to shrink.
struct FoundFile {
  const Path& path() const { return names.front(); }

  std::vector<Path> names;  // The file's hard links that the search found.
  // The symlinks that point to the file. Their paths go through the mount, not through the store.
  std::vector<Path> symlinks;
  struct stat status;
  Path shown;
};

// A symlink that an earlier release left in place of a compressed file.
struct FoundLink {
  Path path;
  Link link;
  Path shown;
};

// One name (hard link) of a shrunk file. `path` is the placeholder symlink that stands for this name in the store.
struct FoundShrunkFile {
  Path path;
  std::string key;
  Path shown;
};

// A file that a command skipped. This is not a failure.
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
  // Like the overload above, but ignores the error if `file` has been deleted or renamed meanwhile.
  void Attempt(const FoundFile& file, const std::function<void()>& work);
  void Append(const Problems& more);

  std::vector<LeftAlone> left_alone;
  std::vector<Failure> failures;
};

// A shrunk folder that the search for files reached.
struct FoundFolder {
  ShrunkFolder folder;
  Path point;
  bool is_whole = false;  // True if a path that the user named is this folder, or contains this folder.
};

// Everything that a search for files found.
struct Found : Problems {
  // Returns the folder whose tree in the store contains `path`, or null.
  const FoundFolder* FolderContaining(const Path& path) const;

  std::vector<FoundFolder> folders;
  // Sorted in natural order (step-9 before step-10), so that a training run's checkpoints are in sequence.
  std::vector<FoundFile> files;
  std::vector<FoundShrunkFile> shrunk;
  std::vector<FoundLink> links;
  std::vector<Path> leftovers;  // Temporary files that killed commands left behind.
  uint64_t small_files = 0;
  uint64_t small_bytes = 0;
  uint64_t disk_bytes = 0;  // The disk usage of everything that was found, as `du` counts it.
};

}  // namespace tensormount::store
