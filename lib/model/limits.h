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

// Throws if `model` has more than kMaxTensors tensors, counting skipped ones, or more than kMaxTensors metadata
// entries. Format readers call this as the model grows.
void RequireWithinLimits(const Model& model, std::string_view file);

}  // namespace tensormount
