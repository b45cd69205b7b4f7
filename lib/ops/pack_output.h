#pragma once

// Steps shared by the commands that write a pack.

#include "output/staged_output.h"
#include "pack/write/bases.h"
#include "source/stream.h"

namespace tensormount {

// A predicate that matches the later shards of an existing pack at `destination`, which the new pack supersedes.
StagedOutput::Supersedes EarlierShards(const Destination& destination, Runtime& runtime);

// The file ids of the pack's local shards.
std::set<FileId> ShardIdsOf(const pack::Pack& pack);

// Syncs the file and evicts it from the page cache, so that the next read comes from the disk.
void DropFromPageCache(const Path& path);

// Opens the pack in `output` and reads all of it from the disk, bypassing the page cache and cached chunks of other
// packs. Throws if it is damaged. `bases` are the already opened bases, or the pack being repaired.
pack::Pack ReadBack(const StagedOutput& output, const pack::Bases& bases, const Runtime& runtime, Job& job);

}  // namespace tensormount
