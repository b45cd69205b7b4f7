#pragma once

#include <vector>

#include "base/file.h"

// Moves several staged files into a folder that exists, without ever showing old and new together.
namespace tensormount {

// Paths are relative to the folder.
struct Merge {
  std::vector<Path> added;      // Files, and folders that are new.
  std::vector<Path> displaced;  // Files that have to go.
};

// The displaced files move into `staging` before any is added, under a journal. A failure is undone.
void ApplyMerge(const Merge& merge, const Path& staging, const Path& folder);
// Puts `folder` back as it was, if `staging` has the journal of a merge that did not add its last file.
void UndoMerge(const Path& staging, const Path& folder);
// For readers: until UndoMerge has run, such a folder lacks files.
void RequireNoUnfinishedMerge(const Path& folder);

}  // namespace tensormount
