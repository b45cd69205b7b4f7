#pragma once

// Rewrites a damaged pack, for the repair command.

#include "pack/pack.h"
#include "pack/write/assembler.h"
#include "source/stream.h"

namespace tensormount::pack {

// Rewrites a version 2 pack as it was first written, reconstructing damaged parts from its parity and spare copies. No
// chunk's delta chain gets deeper, so packs that depend on this one remain valid.
InterimSuffixes RewriteRepaired(const Pack& pack, const StagedOutput& output, Job& job);

}  // namespace tensormount::pack
