#pragma once

// Writes GGUF files.

#include "model/model.h"

namespace tensormount {

// Returns a whole GGUF file that is generated as it is read. Tensor names must be unique, and kGgufWriter must accept
// every tensor. Metadata that the writer cannot hold, and repeated keys, are left out.
SourcePtr GgufFile(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata);

}  // namespace tensormount
