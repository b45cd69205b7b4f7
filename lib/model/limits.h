#pragma once

#include "model/model.h"

namespace tensormount {

// Well above what real models have. Past them a file is refused before it can use up memory. docs/limits.md has these
// and each format's own.
inline constexpr uint64_t kMostTensors = 2'000'000;
inline constexpr uint64_t kMostShards = 100'000;
inline constexpr uint64_t kMostDimensions = 64;

// `what` is a plural: "it has more than 100,000 shards".
void RequireAtMost(uint64_t count, uint64_t limit, std::string_view what, std::string_view file);

// For a reader to call as `model` grows. Skipped tensors count, and metadata has the same limit.
void RequireWithinLimits(const Model& model, std::string_view file);

}  // namespace tensormount
