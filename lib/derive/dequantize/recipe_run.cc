#include "base/text.h"
#include "base/vectorised.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/recipe.h"
#include "model/floats_simd.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

// The scales or zero points for one row, and how columns map to them.
struct RowOperands {
  const uint8_t* values;
  uint64_t group_size;
  const uint8_t* group_of_column;

  float operator[](size_t group) const { return Load<float>(values + sizeof(float) * group); }
};

void Combine(float* __restrict row, size_t size, const RowOperands operands, const auto& operation) {
  if (operands.group_of_column != nullptr) {
    for (size_t i = 0; i < size; ++i)
      row[i] = operation(row[i], operands[Load<int32_t>(operands.group_of_column + 4 * i)]);
  } else if (operands.group_size == 1) {
    for (size_t i = 0; i < size; ++i) row[i] = operation(row[i], operands[i]);
  } else {
    for (size_t group = 0; size > 0; ++group) {
      const float operand = operands[group];
      size_t left = std::min(size, operands.group_size);
      size -= left;
      // Work in fixed batches of 16. A loop of variable length makes the compiler add run-time checks, which would take
      // longer than the arithmetic for a short group.
      for (; left >= 16; left -= 16, row += 16) {
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; ++i) row[i] = operation(row[i], operand);
      }
      for (; left > 0; --left, ++row) *row = operation(*row, operand);
    }
  }
}

// clang-format off
TENSORMOUNT_VECTORISED void SubtractFrom(float* row, size_t size, RowOperands operands) { Combine(row, size, operands, std::minus()); }
TENSORMOUNT_VECTORISED void MultiplyBy(float* row, size_t size, RowOperands operands) { Combine(row, size, operands, std::multiplies()); }
TENSORMOUNT_VECTORISED void DivideBy(float* row, size_t size, RowOperands operands) { Combine(row, size, operands, std::divides()); }
TENSORMOUNT_VECTORISED void AddTo(float* row, size_t size, RowOperands operands) { Combine(row, size, operands, std::plus()); }
// clang-format on

TENSORMOUNT_VECTORISED void LookUpIn(float* __restrict row, size_t size, RowOperands codebook) {
  for (size_t i = 0; i < size; ++i) row[i] = codebook[static_cast<int>(row[i])];
}

}  // namespace

// Applies a recipe to a range of rows, one row at a time so that the data stays in the CPU cache.
class Recipe::Run {
 public:
  Run(const Recipe& recipe, Extent elements, const ReadOptions& options)
      : recipe_(recipe),
        elements_(elements),
        rows_{elements.offset / recipe.columns_, DivideUp(elements.size, recipe.columns_)},
        codes_(ReadRows(*recipe.codes_.data, rows_, recipe.row_bytes_, options)),
        row_(RoundUp(recipe.columns_, recipe.type_->block_elements) * sizeof(float)) {
    for (const Step& step : recipe.steps_) fetched_.push_back(Fetch(step, options));
  }

  bool Into(const DType& dtype, uint8_t* out) {
    const uint64_t table_group = dtype.block_bytes == 2 ? GroupForTables() : 0;
    bool has_overflowed = false;
    for (uint64_t row = rows_.offset; row < rows_.end(); ++row, out += recipe_.columns_ * dtype.block_bytes) {
      const std::span values(reinterpret_cast<float*>(row_.data()),
                             std::min(recipe_.columns_, elements_.end() - row * recipe_.columns_));
      if (table_group > 0 && LookUpRow(row, values.size(), table_group, dtype, out)) continue;
      Widen(row, values);
      ApplySteps(row, values);
      has_overflowed |= StoreFloats(dtype, values, out);
    }
    return has_overflowed;
  }

 private:
  struct Fetched {
    Bytes operands;
    uint64_t first_row = 0;
    uint64_t row_bytes = 0;  // 0 if all rows share the same operands.
    Bytes group_of_column;
  };

  // Reads a range of rows from `source`, whose last row may be shorter than `row_bytes`.
  static Bytes ReadRows(const Source& source, Extent rows, uint64_t row_bytes, const ReadOptions& options) {
    return source.Read(Extent{rows.offset * row_bytes, rows.size * row_bytes}.Overlap({0, source.size()}), options);
  }

  uint64_t OperandRow(uint64_t row, const Group& group) const {
    if (group.rows == 1) return row;
    return row / recipe_.rows_ * DivideUp(recipe_.rows_, group.rows) + row % recipe_.rows_ / group.rows;
  }

  Fetched Fetch(const Step& step, const ReadOptions& options) const {
    if (!step.operands) return {};
    if (step.operation == Step::kLookUp || step.operands->size() == sizeof(float)) {
      return {step.operands->Read({0, step.operands->size()}, options)};
    }
    const uint64_t first = OperandRow(rows_.offset, step.group);
    const uint64_t groups = DivideUp(recipe_.columns_, step.group.columns);
    const Extent rows{first, OperandRow(rows_.end() - 1, step.group) + 1 - first};
    return {ReadRows(*step.operands, rows, groups * sizeof(float), options), first, groups * sizeof(float),
            step.group.of_column ? ReadGroupsOfColumns(step.group, groups, options) : Bytes()};
  }

  // Reads and checks the group index of each column. Returns empty bytes if the indexes are unnecessary, because each
  // group is simply the next run of adjacent columns.
  Bytes ReadGroupsOfColumns(const Group& group, uint64_t groups, const ReadOptions& options) const {
    Bytes indexes = group.of_column->Read({0, group.of_column->size()}, options);
    uint32_t misplaced = 0;
    uint32_t highest = 0;
    const auto size = static_cast<uint32_t>(std::min(group.columns, recipe_.columns_));
    for (uint32_t column = 0, end = recipe_.columns_; column < end; ++column) {
      const auto index = Load<uint32_t>(indexes.data() + 4 * column);
      highest = std::max(highest, index);
      misplaced |= static_cast<uint32_t>(column - index * size >= size);
    }
    if (highest >= groups) {
      throw Error(kCorrupt, group.of_column->name(), "a column of " + Quoted(recipe_.codes_.name) + " is in no group",
                  kFetchAgain);
    }
    return misplaced != 0 ? std::move(indexes) : Bytes();
  }

  ByteSpan CodesFrom(uint64_t row) const { return codes_.span().subspan((row - rows_.offset) * recipe_.row_bytes_); }

  void Widen(uint64_t row, std::span<float> values) {
    const DType& type = *recipe_.type_;
    const uint64_t blocks = DivideUp(values.size(), type.block_elements);
    ByteSpan codes = CodesFrom(row);
    if (codes.size() < blocks * type.block_bytes) {  // The tensor ends inside its last block.
      spare_.assign(codes.begin(), codes.end());
      spare_.resize(blocks * type.block_bytes);
      codes = spare_;
    }
    type.widen(codes.data(), blocks, values.data());
  }

  // Applies the recipe's operations to `values`, in place. If `group_size` is 0, `values` holds the quantised values of
  // `row`. LookUpRow passes a nonzero `group_size` to build lookup tables. `values` then holds all `group_size`
  // possible quantised values, repeated once for each group in the row.
  void ApplySteps(uint64_t row, std::span<float> values, uint64_t group_size = 0) const {
    constexpr std::array kLoops = {LookUpIn, SubtractFrom, MultiplyBy, DivideBy, AddTo};
    for (size_t index = 0; index < fetched_.size(); ++index) {
      const Step& step = recipe_.steps_[index];
      const Fetched& fetched = fetched_[index];
      if (step.operation == Step::kRound) {
        RoundFloats(*step.rounding, values);
        continue;
      }
      const uint64_t offset =
          fetched.row_bytes == 0 ? 0 : (OperandRow(row, step.group) - fetched.first_row) * fetched.row_bytes;
      const bool stands_in = group_size > 0 && step.group.columns < recipe_.columns_;
      kLoops[step.operation](values.data(), values.size(),
                             {fetched.operands.data() + offset, stands_in ? group_size : step.group.columns,
                              fetched.group_of_column.data()});
    }
  }

  // Returns the group size for dequantising by table lookup, or 0 if tables cannot be used. All 4-bit values in a group
  // share a scale, so the group has only 16 possible results. Computing those once and looking them up is faster.
  // Tables require that all of the recipe's operations use one group size, and that this size is a multiple of 32.
  uint64_t GroupForTables() const {
    if (recipe_.type_->block_bytes != 1 || recipe_.type_->block_elements != 2) return 0;
    uint64_t size = recipe_.columns_;
    for (size_t index = 0; index < fetched_.size(); ++index) {
      const uint64_t own = recipe_.steps_[index].group.columns;
      if (!fetched_[index].group_of_column.empty() ||
          (own < recipe_.columns_ && size < recipe_.columns_ && own != size))
        return 0;
      size = std::min(size, own);
    }
    return size % 32 == 0 ? size : 0;
  }

  // Dequantises one row by table lookup. Returns false if a table entry overflows `dtype`. The caller must then compute
  // the row without tables, because the overflow counts only if the row really uses that entry.
  bool LookUpRow(uint64_t row, uint64_t count, uint64_t group_size, const DType& dtype, uint8_t* out) {
    const bool is_high_first = recipe_.type_ == &kHighNibbleFirst;
    const uint64_t groups = DivideUp(count, group_size);
    const std::span values(reinterpret_cast<float*>(row_.data()), 16 * groups);
    const uint64_t every_code = is_high_first ? 0xEFCD'AB89'6745'2301 : 0xFEDC'BA98'7654'3210;
    recipe_.type_->widen(reinterpret_cast<const uint8_t*>(&every_code), sizeof every_code, values.data());
    for (uint64_t group = 1; group < groups; ++group)
      std::memcpy(&values[16 * group], values.data(), 16 * sizeof(float));
    ApplySteps(row, values, 16);
    spare_.resize(2 * values.size());
    if (StoreFloats(dtype, values, spare_.data())) return false;

    const ByteSpan codes = CodesFrom(row);
    for (size_t i = simd::LookUpNibbles(codes.first(count / 2), is_high_first, group_size, spare_.data(), out);
         i < count; ++i) {
      const int code = codes[i / 2] >> (i % 2 == (is_high_first ? 0 : 1) ? 4 : 0) & 15;
      std::memcpy(out + 2 * i, &spare_[2 * (i / group_size * 16 + code)], 2);
    }
    return true;
  }

  const Recipe& recipe_;
  const Extent elements_;
  const Extent rows_;
  const Bytes codes_;
  const Buffer row_;
  std::vector<Fetched> fetched_;
  std::vector<uint8_t> spare_;
};

bool Recipe::Compute(Extent elements, const DType& dtype, uint8_t* out, const ReadOptions& options) const {
  // If `codes_` is a transposed tensor, it is produced in large blocks. Prefetch the next block, or all threads would
  // reach that block together and wait for it.
  codes_.data->Prefetch({(elements.end() / columns_) * row_bytes_ + 2 * kMiB, 1});
  return Run(*this, elements, options).Into(dtype, out);
}

}  // namespace tensormount::derive
