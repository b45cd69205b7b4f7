#pragma once

#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

// The SHA-256 of each of the tensors at `selection`.
std::vector<Digest> HashTensors(const Model& model, std::span<const uint32_t> selection, Job& job);

}  // namespace tensormount
