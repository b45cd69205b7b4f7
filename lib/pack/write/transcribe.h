#pragma once

#include "pack/pack.h"
#include "pack/write/assembler.h"
#include "source/stream.h"

namespace tensormount::pack {

// Writes a version 2 pack again as it was first written, making what is damaged from its parity and its spare copies.
// No chunk's cost changes, so whatever rests on the pack still does.
InterimSuffixes Transcribe(const Pack& pack, const StagedOutput& output, Job& job);

}  // namespace tensormount::pack
