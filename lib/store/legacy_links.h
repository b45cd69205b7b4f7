#pragma once

// Handles legacy symlinks: links to STORE/mnt/SHA256/NAME that stand in for a user's file (see docs/store.md).

#include "store/find_files.h"

namespace tensormount::store {

// Returns the attributes of the file that the symlink `found` replaced.
Origin OriginOf(const FoundLink& found, const LinkRecord& record);

// Throws the error for a legacy symlink whose pack is not in the store.
[[noreturn]] void FailPackNotInStore(const FoundLink& found);

// Converts the legacy symlinks in a folder's tree to shrunk files that use the same packs, and returns their paths. The
// caller must hold the folder's lock.
std::vector<Path> TurnLinksIntoFiles(const ShrunkFolder& folder, std::span<const FoundLink> links, Problems& problems,
                                     const Runtime& runtime, Job& job);

}  // namespace tensormount::store
