#pragma once

// Earlier releases left a symlink in place of each compressed file. These functions replace such a symlink with an
// ordinary file. They do so atomically, so that the path always gives the full content.

#include <functional>

#include "open/store_link.h"
#include "source/stream.h"
#include "store/origin.h"

namespace tensormount::store {

// Replaces the symlink `link` at `path` with a new file. `write` fills the file, and `origin` supplies its attributes.
void PutFile(const Path& path, const Link& link, const Origin& origin, const std::function<void(const File&)>& write);
// Replaces the symlink `link` at `path` with a hard link to `existing`. Returns false if creating the hard link fails.
bool PutHardLink(const Path& path, const Link& link, const Path& existing);

// Whether `path` is named like the temporary files that an interrupted replacement leaves behind.
bool IsLeftover(const Path& path);
// Returns the temporary files that an interrupted replacement of `path` has left behind.
std::vector<Path> LeftoversOf(const Path& path);
// Cleans up a temporary file that an interrupted command left behind. If it is the user's original file, it is moved
// back to its own name, and otherwise it is deleted. Returns false if neither is safe.
bool ClearLeftover(const Path& leftover, Job& job);

}  // namespace tensormount::store
