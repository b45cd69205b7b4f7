#pragma once

// Atomically replaces a legacy symlink with a plain file, so that the path always gives the full content.

#include <functional>

#include "open/store_link.h"
#include "source/stream.h"
#include "store/origin.h"

namespace tensormount::store {

// Replaces `link` at `path` with a new file, which `write` fills and which gets the attributes of `origin`.
void PutFile(const Path& path, const Link& link, const Origin& origin, const std::function<void(const File&)>& write);
// Replaces `link` at `path` with a hard link to `existing`. Returns false if the hard link cannot be created.
bool PutHardLink(const Path& path, const Link& link, const Path& existing);

// Whether `path` is named like the temporary files that an interrupted replacement leaves behind.
bool IsLeftover(const Path& path);
// Returns the temporary files that exist for `path`.
std::vector<Path> LeftoversOf(const Path& path);
// Deletes a temporary file, or moves it back if it is a displaced original. Returns false if it cannot safely do
// either.
bool ClearLeftover(const Path& leftover, Job& job);

}  // namespace tensormount::store
