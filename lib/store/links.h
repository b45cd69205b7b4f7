#pragma once

#include "store/walk.h"

// The symlinks that release ded5e09 left in the place of files.
namespace tensormount::store {

// What the file had that `found` stands for.
Origin OriginOf(const FoundLink& found, const Record& record);

[[noreturn]] void FailLost(const FoundLink& found);

// Makes shrunk files of the links in a folder's tree, with no recoding, and returns their paths. It needs the folder's
// lock.
std::vector<Path> TurnLinksIntoFiles(const ShrunkFolder& folder, std::span<const FoundLink> links, Omissions& omissions,
                                     const Runtime& runtime, Job& job);

}  // namespace tensormount::store
