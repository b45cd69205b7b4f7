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
  // The largest absolute difference. It is infinite if two values differ and either is a NaN or an infinity.
  double largest = 0;
  long double squared_error = 0;
  long double squared_norm = 0;

  double share() const { return static_cast<double>(differing) / static_cast<double>(count); }
  // The L2 norm of the difference, divided by the L2 norm of the first model's values.
  double relative_error() const;
};

struct TensorDifference {
  const Tensor* a = nullptr;  // The tensor in the first model, or null if only the second has it.
  const Tensor* b = nullptr;  // The tensor in the second model, or null if only the first has it.
  bool shape_changed = false;
  bool dtype_changed = false;
  std::optional<ValueDifference> values;
  std::string undecodable;  // If not empty, why the two tensors' values could not be compared. They may differ.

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
  // Data that was not compared, because it could not be read as a tensor in one or both models. This data may differ.
  std::vector<Skipped> not_compared;
  size_t equal = 0;
  size_t matched = 0;  // The number of tensor names that both models have.
  // When a Hugging Face model is compared with its GGUF conversion, this owns copies of both models, adapted so that
  // their tensors correspond. The entries of `tensors` then point into these copies. Null for any other comparison.
  std::shared_ptr<const std::array<Model, 2>> paired;

  bool empty() const { return tensors.empty() && metadata.empty() && files.empty() && not_compared.empty(); }
};

// Compares two models, considering only the tensors whose names match `glob`. Metadata about how a model is stored is
// never compared.
// Open each model in a runtime with its own cache. Chunks may be cached by their recorded hash, so a shared cache could
// serve one model's intact chunk in place of the other model's damaged copy.
Differences Diff(const Opened& left, const Opened& right, const std::string& glob, const DiffOptions& options,
                 Runtime& runtime, Job& job);

// Returns a prefix, such as "model.", that one model's tensor names have and the other's lack. Empty if there is none.
std::string SuggestPrefix(const Model& a, const Model& b);

}  // namespace tensormount
