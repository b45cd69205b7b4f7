#pragma once

// Handles the symlinks that earlier releases left in place of compressed files. Each points to STORE/mnt/SHA256/NAME
// (see docs/store.md).

#include "store/find_files.h"

namespace tensormount::store {

// Returns the attributes of the file that the symlink `found` replaced.
Origin OriginOf(const FoundLink& found, const LinkRecord& record);

// Throws an error for the symlink `found`, saying that the store has no pack for its target.
[[noreturn]] void FailPackNotInStore(const FoundLink& found);

// Converts `links`, the symlinks that earlier releases left in place of compressed files, to shrunk files that use the
// same packs. Returns the paths of the converted files. The caller must hold the folder's lock.
std::vector<Path> TurnLinksIntoFiles(const ShrunkFolder& folder, std::span<const FoundLink> links, Problems& problems,
                                     const Runtime& runtime, Job& job);

}  // namespace tensormount::store
