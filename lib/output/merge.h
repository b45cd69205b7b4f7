#pragma once

// Moves several newly written files into an existing directory, so that old and new files are never visible together.

#include <vector>

#include "base/file.h"

namespace tensormount {

// The changes to make to a directory. Paths are relative to that directory.
struct Merge {
  std::vector<Path> added;      // The files to add, and the folders that do not exist yet.
  std::vector<Path> displaced;  // Existing files that are replaced or removed.
};

// Applies `merge` to `folder`. It writes a journal, moves all the old files in `merge.displaced` into `staging`, and
// only then adds the new files. Rolls back on failure.
void ApplyMerge(const Merge& merge, const Path& staging, const Path& folder);
// Undoes an interrupted ApplyMerge on `folder`, using the journal file in `staging`. Leaves `folder` alone if there is
// no journal, or if the merge had already added its last file.
void UndoMerge(const Path& staging, const Path& folder);
// Throws if ApplyMerge is changing `folder`, or was interrupted while changing it. Readers call this, because some
// files are missing until the merge finishes or UndoMerge runs.
void RequireNoUnfinishedMerge(const Path& folder);

}  // namespace tensormount
