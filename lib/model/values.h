#pragma once

// Decodes a tensor's bytes to numbers, always in C order, and casts between float types.

#include <span>
#include <string>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Returns why the tensor cannot be decoded to real numbers, or an empty string if it can.
std::string WhyUndecodable(const Tensor& tensor);

// Returns why the tensor's values cannot be used as weights, or an empty string if they can. This is stricter than
// WhyUndecodable: it also rejects quantised values whose scales are in other tensors.
std::string WhyNotWeights(const Tensor& tensor);

// Presents a complex tensor as a real one, with an extra last axis for the real and imaginary parts. Any other tensor
// is returned unchanged.
Tensor AsReals(const Tensor& tensor);

// Says what a cast does when the target type cannot hold a value exactly. By default, the cast rounds the value.
struct Rounding {
  bool is_an_error = false;
  // Called, from any thread, when a finite value overflows to infinity. If no callback is set, the read fails instead.
  std::function<void()> on_overflow;
};

// The error for a tensor in `file` that has a finite value too large for `dtype`.
Error OverflowError(const std::string& file, const std::string& tensor, const DType& dtype);

// Writes `values` as F32, F16 or BF16. Returns whether any finite value overflowed to infinity.
bool StoreFloats(const DType& dtype, std::span<const float> values, uint8_t* out);

// Casts `tensor` to F32, F16 or BF16, rounding to nearest even. WhyUndecodable(tensor) must be empty.
Tensor CastTo(const DType& dtype, const Tensor& tensor, Runtime& runtime, Rounding rounding = {});

// Reads a tensor's values as numbers, without loss. WhyUndecodable(tensor) must be empty.
class ValueReader {
 public:
  ValueReader(const Tensor& tensor, Runtime& runtime);

  uint64_t count() const { return count_; }
  // Whether the elements have 64 bits. If so, a double may be too narrow for their values or their squares.
  bool is_wide() const { return plain_.dtype->block_bytes == 8; }

  template <typename Real>
  void Read(uint64_t first, std::span<Real> out, const ReadOptions& options) const;

 private:
  Tensor plain_;  // The tensor as integers, F32 or F64.
  uint64_t count_;
};

}  // namespace tensormount
