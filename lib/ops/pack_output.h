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

// Opens the newly written pack in `output` and reads all of it from the disk. It bypasses the page cache and the cached
// chunks of other packs. Throws if the pack is damaged. `bases` supplies the files that the pack depends on. For a
// repair, pass the old pack as the base.
pack::Pack ReadBack(const StagedOutput& output, const pack::Bases& bases, const Runtime& runtime, Job& job);

}  // namespace tensormount
