#pragma once

// The arithmetic that turns quantised values into weights.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Says which elements of a matrix share one scale or zero point: each block of `rows` x `columns` elements does. Blocks
// at the edges may be smaller.
struct Group {
  static constexpr uint64_t kAll = kMaxSize;

  uint64_t rows = kAll;
  uint64_t columns = kAll;
  SourcePtr of_column;  // The group index of each column, as I32. Set if a group's columns need not be adjacent.
};
inline Group EachRow(uint64_t columns = Group::kAll) { return {1, columns}; }

// A sequence of float32 operations that turns quantised values (`codes`) into weights. A tensor with more than two
// dimensions is treated as a stack of matrices. Adding an operation throws at once if its operand has the wrong type or
// shape, and the error names the operand.
class Recipe {
 public:
  // Starts a recipe whose result has `shape`. Each row of `codes` holds the values for one row of the result, packed as
  // `type` and possibly padded.
  Recipe(const Tensor& codes, const DType& type, Shape shape, Runtime& runtime);
  // Starts a recipe for `codes` that need no unpacking, so that their own dtype and shape describe the values.
  Recipe(const Tensor& codes, Runtime& runtime);
  // Starts a recipe for values that are packed as one flat array, ignoring the rows of `shape`. Each run of
  // `group_size` values shares a scale, and a run may cross from one row to the next. `group_size` must be even. Later
  // operations must pass EachRow(`group_size`) as their group.
  static Recipe Flat(const Tensor& codes, const DType& type, Shape shape, uint64_t group_size, Runtime& runtime);

  // Replaces each quantised value with its entry in `codebook`.
  Recipe& LookUp(const Tensor& codebook);
  // These append an elementwise operation. `operands` holds either one value for each `group` of elements, or a single
  // value for the whole tensor.
  Recipe& Minus(const Tensor& operands, const Group& group = {}) { return Add(Step::kSubtract, operands, group); }
  Recipe& Times(const Tensor& operands, const Group& group = {}) { return Add(Step::kMultiply, operands, group); }
  Recipe& DividedBy(const Tensor& operands, const Group& group = {}) { return Add(Step::kDivide, operands, group); }
  Recipe& Plus(const Tensor& operands, const Group& group = {}) { return Add(Step::kAdd, operands, group); }
  Recipe& RoundedTo(const DType& dtype);

  // Whether `operands` has the right shape to give one value to each group.
  bool Fits(const Tensor& operands, const Group& group) const;

  // Returns the result as a lazily computed tensor, with the same name as `codes`.
  Tensor As(const DType& dtype) const;

 private:
  struct Step {
    enum Operation : uint8_t { kLookUp, kSubtract, kMultiply, kDivide, kAdd, kRound };

    Operation operation;
    SourcePtr operands;  // The scales, zero points or codebook, converted to F32.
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
  uint64_t rows_ = 1;  // The number of rows in each matrix of a stack.
  uint64_t columns_ = 1;
  uint64_t row_bytes_ = 0;
  bool is_flat_ = false;
  std::vector<Step> steps_;
  RuntimePtr runtime_;
};

// Throws an error for a tensor of the wrong type or shape. The message is like:
// tensor "x" is F16 4x8, where its quantisation calls for <wanted>
[[noreturn]] void RefuseTensor(const Tensor& tensor, std::string_view wanted);

}  // namespace tensormount::derive
