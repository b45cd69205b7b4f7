#pragma once

// Decides whether a file may be shrunk now, from its metadata and not from its content.

#include "open/published.h"
#include "store/find_files.h"

namespace tensormount::store {

inline constexpr std::string_view kBeingWritten = "it is being written";

// Returns the reason why the file must not be shrunk, whatever it contains. Returns nullopt if there is no such reason.
std::optional<std::string> ReasonToSkip(const FoundFile& file);

// Returns the hashes that downloaders have recorded for the file, under any of its names.
std::vector<PublishedHash> PublishedHashesOf(const FoundFile& file);

// Whether the file is unchanged, judging by its inode number, size and mtime. A rename does not count as a change.
bool HasSameBytes(const struct stat& before, const struct stat& now);
bool IsUnchangedSinceFound(const FoundFile& file);

// Moves the files that match `globs` from `found.files` to `found.left_alone`. A glob is matched against the path
// relative to `folder`, and against each component of that path.
void SkipExcluded(Found& found, const Path& folder, std::span<const std::string> globs);

// Moves a folder's files from `found.files` to `found.left_alone` if some process has had its working directory in the
// folder since before the folder was mounted. Such a process bypasses the mount. In place of each shrunk file it would
// see the placeholder symlink that the store keeps, and it could copy that symlink over a good backup.
void SkipFoldersUsedAsCwd(Found& found);

}  // namespace tensormount::store
