#pragma once

// Handles the symlinks that earlier releases left in place of compressed files. Each points to STORE/mnt/SHA256/NAME
// (see docs/store.md).

#include "store/find_files.h"

namespace tensormount::store {

// Returns the attributes of the file that the symlink `found` replaced.
Origin OriginOf(const FoundLink& found, const LinkRecord& record);

// Throws the error that says that the symlink `found` points to a file whose pack is not in the store.
[[noreturn]] void FailPackNotInStore(const FoundLink& found);

// Converts `links`, the symlinks that earlier releases left in place of compressed files, to shrunk files that use the
// same packs. Returns the paths of the converted files. The caller must hold the folder's lock.
std::vector<Path> TurnLinksIntoFiles(const ShrunkFolder& folder, std::span<const FoundLink> links, Problems& problems,
                                     const Runtime& runtime, Job& job);

}  // namespace tensormount::store
