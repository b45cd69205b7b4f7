#pragma once

// A pack stores each model file's header twice. This file reads from the spare copy when the first copy is damaged.

#include "pack/read/contents.h"

namespace tensormount::pack {

// Wraps `content`, the bytes of `file`, so that damaged parts of the model's header are read from `spare`. `spare`
// holds the ranges in `file.header_ranges`, concatenated. `pack` and `file` must outlive the result.
SourcePtr WithSpareHeader(const SourcePtr& content, SourcePtr spare, const Contents& pack, const Manifest::File& file);

}  // namespace tensormount::pack
