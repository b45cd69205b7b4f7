#pragma once

#include "output/staged_output.h"
#include "pack/write/bases.h"
#include "source/stream.h"

// What the commands that write a pack have in common.
namespace tensormount {

// For the shards of an earlier pack of this name.
StagedOutput::Supersedes EarlierShards(const Destination& destination, Runtime& runtime);

// Those of its shards that are on this machine.
std::set<FileId> ShardIdsOf(const pack::Pack& pack);

// So that the next read comes from the disk.
void DropFromPageCache(const Path& path);

// Opens the pack in `output`, and reads all of it from the disk: not from the page cache, nor from the equal chunks of
// another pack. Throws unless it is sound. `relatives` are it, or its bases, as they were opened before.
pack::Pack ReadBack(const StagedOutput& output, const pack::Bases& relatives, const Runtime& runtime, Job& job);

}  // namespace tensormount
