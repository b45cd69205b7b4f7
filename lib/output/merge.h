#pragma once

// Moves several staged files into an existing directory, so that old and new files are never visible together.

#include <vector>

#include "base/file.h"

namespace tensormount {

// Paths are relative to the folder.
struct Merge {
  std::vector<Path> added;      // Files, and folders that are new.
  std::vector<Path> displaced;  // Existing files that are replaced or removed.
};

// Writes a journal, moves all displaced files into `staging`, and only then adds the new files. Rolls back on failure.
void ApplyMerge(const Merge& merge, const Path& staging, const Path& folder);
// Rolls `folder` back if `staging` holds the journal of a merge that was interrupted before its last file was added.
void UndoMerge(const Path& staging, const Path& folder);
// Throws if `folder` is in the middle of a merge. Readers call this, since files are missing until the merge ends or
// UndoMerge runs.
void RequireNoUnfinishedMerge(const Path& folder);

}  // namespace tensormount
