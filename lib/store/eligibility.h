#pragma once

// Decides whether a file may be shrunk now, from its metadata and not from its content.

#include "open/published.h"
#include "store/walk.h"

namespace tensormount::store {

inline constexpr std::string_view kBeingWritten = "it is being written";

// Returns the reason why the file must stay plain whatever it contains, or nullopt if there is none.
std::optional<std::string> ReasonToSkip(const FoundFile& file);

std::vector<PublishedHash> PublishedHashesOf(const FoundFile& file);

// Whether the file is unchanged, judging by its inode number, size and mtime. A rename does not count as a change.
bool HasSameBytes(const struct stat& before, const struct stat& now);
bool IsUnchangedSinceFound(const FoundFile& file);

}  // namespace tensormount::store
