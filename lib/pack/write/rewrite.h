#pragma once

// Rewrites a damaged pack, for the repair command.

#include "pack/pack.h"
#include "pack/write/assembler.h"
#include "source/stream.h"

namespace tensormount::pack {

// Rewrites a pack of format version 2, and reconstructs its damaged parts from parity and spare copies. The layout
// stays the same. No chunk's chain depth (see manifest.h) grows, so packs that depend on this one stay within the depth
// limit.
InterimSuffixes RewriteRepaired(const Pack& pack, const StagedOutput& output, Job& job);

}  // namespace tensormount::pack
