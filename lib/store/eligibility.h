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

// Skips all files of a shrunk folder if some process bypasses the folder's mount, by moving them from `found.files` to
// `found.left_alone`. A process bypasses the mount if it entered the folder (chdir) before the folder was mounted. That
// process would see a placeholder symlink instead of each shrunk file, and could copy the symlink over a good backup.
void SkipFoldersUsedAsCwd(Found& found);

}  // namespace tensormount::store
