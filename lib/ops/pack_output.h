#pragma once

// Steps shared by the commands that write a pack.

#include "output/staged_output.h"
#include "pack/write/bases.h"
#include "source/stream.h"

namespace tensormount {

// Returns a predicate for the files to delete once the new pack is written: the extra shards (.001 and up) of an old
// pack at `destination`.
StagedOutput::Supersedes EarlierShards(const Destination& destination, Runtime& runtime);

// The file ids of the pack's local shards.
std::set<FileId> ShardIdsOf(const pack::Pack& pack);

// Syncs the file and evicts it from the page cache, so that the next read comes from the disk.
void DropFromPageCache(const Path& path);

// Opens the newly written pack in `output`, reads all of it from the disk, and throws if it is damaged. The reads
// bypass both the kernel's page cache and tensormount's own cache. `bases` supplies the files that the pack depends on.
// For a repair, pass the old pack in `bases`.
pack::Pack ReadBack(const StagedOutput& output, const pack::Bases& bases, const Runtime& runtime, Job& job);

}  // namespace tensormount
