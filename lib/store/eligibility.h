#pragma once

// Decides whether a file may be shrunk now, from its metadata and not from its content.

#include "open/published.h"
#include "store/find_files.h"

namespace tensormount::store {

inline constexpr std::string_view kBeingWritten = "it is being written";

// Returns the reason why the file must stay plain whatever it contains, or nullopt if there is none.
std::optional<std::string> ReasonToSkip(const FoundFile& file);

// Returns the hashes that downloaders have recorded for the file, under any of its names.
std::vector<PublishedHash> PublishedHashesOf(const FoundFile& file);

// Whether the file is unchanged, judging by its inode number, size and mtime. A rename does not count as a change.
bool HasSameBytes(const struct stat& before, const struct stat& now);
bool IsUnchangedSinceFound(const FoundFile& file);

// Moves the files that match `globs` from `found.files` to `found.left_alone`. A glob is matched against the path
// relative to `folder`, and against each component of that path.
void SkipExcluded(Found& found, const Path& folder, std::span<const std::string> globs);

// Like SkipExcluded, for the files of any folder that a process entered before it was mounted and still has as its
// working directory. That process bypasses the mount, so it would see placeholder symlinks instead of shrunk files, and
// could copy them over a good backup.
void SkipFoldersUsedAsCwd(Found& found);

}  // namespace tensormount::store
