#pragma once

#include <span>
#include <string>

#include "model/model.h"
#include "source/runtime.h"

// The numbers that a tensor's bytes stand for, always in C order.
namespace tensormount {

// Why the tensor cannot be turned into real numbers, or nothing.
std::string WhyUndecodable(const Tensor& tensor);

// The same, for floats that will be taken for the weights. Codes without their scales are not those.
std::string WhyNotWeights(const Tensor& tensor);

// A complex tensor as reals, with one more axis for the two parts. Any other comes back as it is.
Tensor AsReals(const Tensor& tensor);

// What a cast does to values that its type cannot hold.
struct Rounding {
  bool is_an_error = false;
  // A finite value has become infinite. Any thread may call it. Without this, the read fails.
  std::function<void()> on_overflow;
};

// For a tensor of `file` that has a finite value which `dtype` cannot hold.
Error OverflowError(const std::string& file, const std::string& tensor, const DType& dtype);

// Writes `values` as F32, F16 or BF16. Returns whether a finite one has become infinite.
bool StoreFloats(const DType& dtype, std::span<const float> values, uint8_t* out);

// A decodable tensor as F32, F16 or BF16, rounded to nearest even.
Tensor CastTo(const DType& dtype, const Tensor& tensor, Runtime& runtime, Rounding rounding = {});

// Reads a decodable tensor without loss.
class ValueReader {
 public:
  ValueReader(const Tensor& tensor, Runtime& runtime);

  uint64_t count() const { return count_; }
  // Whether its elements have 64 bits. A double then cannot hold them all, or cannot hold their squares.
  bool is_wide() const { return plain_.dtype->block_bytes == 8; }

  template <typename Real>
  void Read(uint64_t first, std::span<Real> out, const ReadOptions& options) const;

 private:
  Tensor plain_;  // Of integers, F32 or F64.
  uint64_t count_;
};

}  // namespace tensormount
