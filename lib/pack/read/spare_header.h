#pragma once

// A pack stores each model header twice. This falls back on the spare copy when the first is damaged.

#include "pack/read/contents.h"

namespace tensormount::pack {

// Returns `content`, the bytes of `file`, with damaged parts of its header read from `spare`. `spare` is the
// concatenation of the file's header ranges. `pack` and `file` must outlive the result.
SourcePtr WithSpareHeader(const SourcePtr& content, SourcePtr spare, const Contents& pack, const Manifest::File& file);

}  // namespace tensormount::pack
