#pragma once

// Statistics of tensors' values.

#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "model/model.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

// Statistics of one tensor. The minimum, maximum, mean and deviation cover only the finite values. A complex number
// counts as two values, its real and imaginary parts.
struct TensorStats {
  const Tensor* tensor = nullptr;
  std::string unchecked;  // Why the tensor could not be decoded. Empty if it could.
  uint64_t finite = 0;
  uint64_t zeros = 0;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  double min = INFINITY;
  double max = -INFINITY;
  long double mean = 0;
  long double squared_deviations = 0;
  std::optional<uint64_t> first_nonfinite;
  std::array<uint64_t, 16> histogram{};  // Counts of the finite values, in equal-width bins from `min` to `max`.

  uint64_t count() const { return finite + nans + infinities; }
  double deviation() const { return static_cast<double>(std::sqrt(squared_deviations / finite)); }
  // The multidimensional index of the first NaN or infinity.
  Shape FirstNonfiniteIndex() const;
};

// Computes statistics for the tensors whose indices are in `selection`. Histograms take a second pass.
std::vector<TensorStats> ComputeStats(const Model& model, std::span<const uint32_t> selection, bool with_histograms,
                                      Runtime& runtime, Job& job);

}  // namespace tensormount
