#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// The elements of a matrix that share one scale or zero point. Those at its edges may be fewer.
struct Group {
  static constexpr uint64_t kAll = kMaxSize;

  uint64_t rows = kAll;
  uint64_t columns = kAll;
  SourcePtr of_column;  // If columns are in no order: each one's group, as I32.
};
inline Group EachRow(uint64_t columns = Group::kAll) { return {1, columns}; }

// From codes to weights: steps of float32 arithmetic, which every scheme is some of. A tensor of more than two
// dimensions is a stack of matrices. Whatever has the wrong type or shape is refused at once, by its name.
class Recipe {
 public:
  // Each row of `codes` holds a row of `shape` as `type`, and perhaps some padding.
  Recipe(const Tensor& codes, const DType& type, Shape shape, Runtime& runtime);
  // The codes are the tensor's own elements.
  Recipe(const Tensor& codes, Runtime& runtime);
  // They run on from row to row, and so do their groups: EachRow(`group_size`), which is even.
  static Recipe Flat(const Tensor& codes, const DType& type, Shape shape, uint64_t group_size, Runtime& runtime);

  // `codebook` has a value for each code.
  Recipe& LookUp(const Tensor& codebook);
  // `operands` has a value for each group, or just one.
  Recipe& Minus(const Tensor& operands, const Group& group = {}) { return Add(Step::kSubtract, operands, group); }
  Recipe& Times(const Tensor& operands, const Group& group = {}) { return Add(Step::kMultiply, operands, group); }
  Recipe& Over(const Tensor& operands, const Group& group = {}) { return Add(Step::kDivide, operands, group); }
  Recipe& Plus(const Tensor& operands, const Group& group = {}) { return Add(Step::kAdd, operands, group); }
  Recipe& RoundedTo(const DType& dtype);

  // Whether `operands` has the shape for such groups.
  bool Fits(const Tensor& operands, const Group& group) const;

  // It has the codes' name.
  Tensor As(const DType& dtype) const;

 private:
  struct Step {
    enum Operation : uint8_t { kLookUp, kSubtract, kMultiply, kDivide, kAdd, kRound };

    Operation operation;
    SourcePtr operands;  // As F32.
    Group group;
    const DType* rounding = nullptr;
  };
  class Run;

  Recipe& Add(Step::Operation operation, const Tensor& operands, Group group);
  bool Compute(Extent elements, const DType& dtype, uint8_t* out, const ReadOptions& options) const;
  SourcePtr AsFloats(const Tensor& operands) const;
  Shape ShapeOfOperands(const Group& group) const;

  Tensor codes_;
  const DType* type_;
  Shape shape_;
  uint64_t rows_ = 1;  // Of one matrix.
  uint64_t columns_ = 1;
  uint64_t row_bytes_ = 0;
  bool is_flat_ = false;
  std::vector<Step> steps_;
  RuntimePtr runtime_;
};

// "tensor "x" is F16 4x8, where `wanted` should be"
[[noreturn]] void RefuseTensor(const Tensor& tensor, std::string_view wanted);

}  // namespace tensormount::derive
