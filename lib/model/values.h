#pragma once

#include <span>
#include <string>

#include "model/model.h"
#include "source/runtime.h"

// The numbers that a tensor's bytes stand for, always in C order.
namespace tensormount {

// Why the tensor cannot be turned into real numbers, or nothing.
std::string WhyUndecodable(const Tensor& tensor);

// A complex tensor as reals, with one more axis for the two parts. Any other comes back as it is.
Tensor AsReals(const Tensor& tensor);

// What a cast does to values that its type cannot hold.
struct Rounding {
  bool is_an_error = false;
  std::function<void()> on_overflow;  // A finite value has become infinite. Any thread may call it.
};

// Writes `values` as F32, F16 or BF16. Returns whether a finite one has become infinite.
bool StoreFloats(const DType& dtype, std::span<const float> values, uint8_t* out);

// A decodable tensor as F32, F16 or BF16, rounded to nearest even.
Tensor CastTo(const DType& dtype, const Tensor& tensor, Runtime& runtime, const Rounding& rounding = {});

// Reads a decodable tensor without loss. `long double` is for 64-bit integers.
class ValueReader {
 public:
  ValueReader(const Tensor& tensor, Runtime& runtime);

  uint64_t count() const { return count_; }
  bool needs_long_double() const;

  template <typename Real>
  void Read(uint64_t first, std::span<Real> out, const ReadOptions& options) const;

 private:
  Tensor plain_;  // Of integers, F32 or F64.
  uint64_t count_;
};

}  // namespace tensormount
