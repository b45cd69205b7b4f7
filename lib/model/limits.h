#pragma once

// Limits on the size of a model, shared by all format readers.

#include "model/model.h"

namespace tensormount {

// These are well above what real models have. A file that exceeds them is refused before it can exhaust memory.
// docs/limits.md lists these limits and those of each format.
inline constexpr uint64_t kMaxTensors = 2'000'000;
inline constexpr uint64_t kMaxShards = 100'000;
inline constexpr uint64_t kMaxDimensions = 64;

// Throws kUnsupported if `count` exceeds `limit`. `what` is a plural noun, as in "it has more than 100,000 shards".
void RequireAtMost(uint64_t count, uint64_t limit, std::string_view what, std::string_view file);

// Readers call this as `model` grows. Skipped tensors count as tensors, and kMaxTensors also limits metadata entries.
void RequireWithinLimits(const Model& model, std::string_view file);

}  // namespace tensormount
