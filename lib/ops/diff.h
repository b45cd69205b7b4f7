#pragma once

// Compares two models' tensors, metadata and configuration files.

#include <optional>
#include <string>
#include <vector>

#include "open/opened.h"
#include "ops/diff_configuration.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

// Two values are equal if |a - b| <= atol + rtol * |a|, or if both are NaN.
struct DiffOptions {
  double atol = 0;
  double rtol = 0;
  bool ignore_metadata = false;
  bool ignore_dtype = false;
  bool sort_by_error = false;
};

struct ValueDifference {
  uint64_t count = 0;
  uint64_t differing = 0;
  double largest = 0;  // Infinite if a value that is not finite has changed.
  long double squared_error = 0;
  long double squared_norm = 0;

  double share() const { return static_cast<double>(differing) / static_cast<double>(count); }
  // The L2 norm of the difference, divided by the L2 norm of A's values.
  double relative_error() const;
};

struct TensorDifference {
  const Tensor* a = nullptr;  // Null if it was added.
  const Tensor* b = nullptr;  // Null if it was removed.
  bool shape_changed = false;
  bool dtype_changed = false;
  std::optional<ValueDifference> values;
  std::string undecodable;  // Why values that may differ could not be compared.

  const std::string& name() const { return (a != nullptr ? a : b)->name; }
};

struct MetadataDifference {
  std::string key;
  std::optional<std::string> a;
  std::optional<std::string> b;
};

struct Differences {
  std::vector<TensorDifference> tensors;
  std::vector<MetadataDifference> metadata;
  std::vector<FileDifference> files;
  std::vector<Skipped> not_compared;  // Skipped in at least one of the models, so they may differ.
  size_t equal = 0;
  size_t matched = 0;  // The number of tensor names that both models have.
  // Set when a Hub model is compared with its GGUF conversion: both models, adapted to match each other. The tensors
  // above then point into these.
  std::shared_ptr<const std::array<Model, 2>> paired;

  bool empty() const { return tensors.empty() && metadata.empty() && files.empty() && not_compared.empty(); }
};

// Compares the tensors whose names match `glob`. Metadata about how a model is stored is never compared. The two models
// must come from runtimes that share no cached blocks, or an intact chunk of one could hide a damaged chunk of the
// other.
Differences Diff(const Opened& left, const Opened& right, const std::string& glob, const DiffOptions& options,
                 Runtime& runtime, Job& job);

// Returns a prefix that one model's tensor names have and the other's lack, or an empty string.
std::string SuggestPrefix(const Model& a, const Model& b);

}  // namespace tensormount
