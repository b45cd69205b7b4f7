#pragma once

// Presents one file in a pack as a Source.

#include "pack/read/pack_with_bases.h"

namespace tensormount::pack {

// Opens file number `file` of `pack`, which must be one of `with_bases->members()`. The file must not be a link.
SourcePtr OpenPackedFile(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                         Runtime& runtime);
// Like OpenPackedFile, but with the cheapest check level, so that a small read decodes little data.
SourcePtr OpenForSampling(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                          Runtime& runtime);
}  // namespace tensormount::pack
