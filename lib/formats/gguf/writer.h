#pragma once

#include "model/model.h"

namespace tensormount {

// A whole GGUF file, made as it is read. The names must be unique, and kGgufWriter have no objection. Metadata that it
// does not hold, and repeats of a key, are left out.
SourcePtr GgufFile(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata);

}  // namespace tensormount
