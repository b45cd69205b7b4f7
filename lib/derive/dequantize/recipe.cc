#include "derive/dequantize/recipe.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/vectorised.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

const DType& RequireCodes(const Tensor& codes) {
  const DType* type = CodesOf(*codes.dtype);
  if (type == nullptr) RefuseTensor(codes, "bytes or floats");
  return *type;
}

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// One row's operands, and the columns that each is for.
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
      // In steps of a fixed size, which need none of the checks that would cost more than a short group does.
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

// The recipe at work on some rows, one at a time so that it stays in the processor's cache.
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

  void Into(const Formula::Emit& emit) {
    for (uint64_t row = rows_.offset; row < rows_.end(); ++row) {
      const std::span values(reinterpret_cast<float*>(row_.data()),
                             std::min(recipe_.columns_, elements_.end() - row * recipe_.columns_));
      Widen(row - rows_.offset, values);
      for (size_t index = 0; index < fetched_.size(); ++index)
        Apply(recipe_.steps_[index], fetched_[index], row, values);
      emit(values);
    }
  }

 private:
  struct Fetched {
    Bytes operands;
    uint64_t first_row = 0;
    uint64_t row_bytes = 0;  // 0 if all rows have the same.
    Bytes group_of_column;
  };

  // The last row may be short.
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

  // Empty if they are in order after all.
  Bytes ReadGroupsOfColumns(const Group& group, uint64_t groups, const ReadOptions& options) const {
    Bytes indexes = group.of_column->Read({0, group.of_column->size()}, options);
    bool is_in_order = true;
    for (uint64_t column = 0; column < recipe_.columns_; ++column) {
      const uint64_t index = Load<uint32_t>(indexes.data() + 4 * column);
      if (index >= groups) {
        throw CheckError(group.of_column->name(), "a column of " + Quoted(recipe_.codes_.name) + " is in no group",
                         kFetchAgain);
      }
      is_in_order = is_in_order && column - index * group.columns < group.columns;
    }
    return is_in_order ? Bytes() : std::move(indexes);
  }

  void Widen(uint64_t row, std::span<float> values) {
    const DType& type = *recipe_.type_;
    const uint64_t blocks = DivideUp(values.size(), type.block_elements);
    ByteSpan codes = codes_.span().subspan(row * recipe_.row_bytes_);
    if (codes.size() < blocks * type.block_bytes) {  // The tensor ends inside its last block.
      spare_.assign(codes.begin(), codes.end());
      spare_.resize(blocks * type.block_bytes);
      codes = spare_;
    }
    type.widen(codes.data(), blocks, values.data());
  }

  void Apply(const Step& step, const Fetched& fetched, uint64_t row, std::span<float> values) const {
    if (step.operation == Step::kRound) return RoundFloats(*step.rounding, values);
    constexpr std::array kLoops = {LookUpIn, SubtractFrom, MultiplyBy, DivideBy, AddTo};
    const uint64_t offset =
        fetched.row_bytes == 0 ? 0 : (OperandRow(row, step.group) - fetched.first_row) * fetched.row_bytes;
    kLoops[step.operation](values.data(), values.size(),
                           {fetched.operands.data() + offset, step.group.columns, fetched.group_of_column.data()});
  }

  const Recipe& recipe_;
  const Extent elements_;
  const Extent rows_;
  const Bytes codes_;
  const Buffer row_;
  std::vector<Fetched> fetched_;
  std::vector<uint8_t> spare_;
};

void RefuseTensor(const Tensor& tensor, std::string_view wanted) {
  throw Error(kUnsupported, tensor.data->name(),
              fmt::format("tensor {} is {} {}, where its quantisation calls for {}", Quoted(tensor.name),
                          tensor.dtype->name, ShapeText(tensor.shape), wanted),
              "check that config.json belongs to these weights");
}

Recipe::Recipe(const Tensor& codes, const DType& type, Shape shape, Runtime& runtime)
    : codes_(codes), type_(&type), shape_(std::move(shape)), runtime_(runtime.shared_from_this()) {
  if (!shape_.empty()) columns_ = shape_.back();
  if (shape_.size() >= 2) rows_ = shape_.rbegin()[1];
  const CheckedSize count = Product(shape_);
  if (count == 0) return;
  const CheckedSize row_bytes = Multiply(columns_, type.block_bytes);
  if (count) row_bytes_ = codes.data->size() / (*count / columns_);
  if (!count || !row_bytes || row_bytes_ * (*count / columns_) != codes.data->size() ||
      row_bytes_ < DivideUp(*row_bytes, type.block_elements) || row_bytes_ > *row_bytes / type.block_elements + 4) {
    RefuseTensor(codes, fmt::format("{} values of {}", ShapeText(shape_), type.name));
  }
}

Recipe::Recipe(const Tensor& codes, Runtime& runtime) : Recipe(codes, RequireCodes(codes), codes.shape, runtime) {}

Recipe Recipe::Flat(const Tensor& codes, const DType& type, Shape shape, uint64_t group_size, Runtime& runtime) {
  Recipe recipe(codes, type, {Product(shape).value_or(kMaxSize)}, runtime);
  recipe.shape_ = std::move(shape);
  recipe.is_flat_ = true;
  recipe.columns_ = RoundUp(4096, group_size);
  recipe.row_bytes_ = recipe.columns_ / type.block_elements * type.block_bytes;
  return recipe;
}

SourcePtr Recipe::AsFloats(const Tensor& operands) const {
  if (!WhyUndecodable(operands).empty()) RefuseTensor(operands, "numbers");
  return CastTo(dtypes::kF32, operands, *runtime_).data;
}

Shape Recipe::ShapeOfOperands(const Group& group) const {
  if (is_flat_) return {DivideUp(Product(shape_).value(), group.columns)};
  Shape shape(shape_.begin(), shape_.end() - std::min<ptrdiff_t>(std::ssize(shape_), 2));
  shape.insert(shape.end(), {DivideUp(rows_, group.rows), DivideUp(columns_, group.columns)});
  return shape;
}

bool Recipe::Fits(const Tensor& operands, const Group& group) const {
  const bool is_for_all = group.rows == Group::kAll && operands.element_count() == 1;
  return is_for_all || Squeezed(operands.shape) == Squeezed(ShapeOfOperands(group));
}

Recipe& Recipe::Add(Step::Operation operation, const Tensor& operands, Group group) {
  if (!Fits(operands, group)) RefuseTensor(operands, "shape " + ShapeText(ShapeOfOperands(group)));
  if (group.of_column && group.of_column->size() / 4 != columns_) RefuseTensor(codes_, "a column for each group index");
  if (operands.element_count() == 1) group = {};
  steps_.push_back({operation, AsFloats(operands), std::move(group)});
  return *this;
}

Recipe& Recipe::LookUp(const Tensor& codebook) {
  const uint64_t codes = uint64_t{1} << (8 * type_->block_bytes / type_->block_elements);
  if (codebook.element_count() != codes) RefuseTensor(codebook, Counted(codes, "value"));
  steps_.push_back({Step::kLookUp, AsFloats(codebook)});
  return *this;
}

Recipe& Recipe::RoundedTo(const DType& dtype) {
  steps_.push_back({.operation = Step::kRound, .rounding = &dtype});
  return *this;
}

Tensor Recipe::As(const DType& dtype) const {
  Formula formula{
      fmt::format("{} in {}x{} of {} bytes", type_->name, rows_, columns_, row_bytes_), {codes_.data}, columns_};
  for (const Step& step : steps_) {
    formula.name +=
        fmt::format(", step {} by {}x{} {} {}", static_cast<int>(step.operation), step.group.rows, step.group.columns,
                    step.group.of_column != nullptr, step.rounding != nullptr ? step.rounding->name : "");
    for (const SourcePtr& input : {step.operands, step.group.of_column}) {
      if (input) formula.inputs.push_back(input);
    }
  }
  formula.compute = [recipe = *this](Extent elements, const ReadOptions& options, const Formula::Emit& emit) {
    Run(recipe, elements, options).Into(emit);
  };
  return Computed(codes_.name, dtype, shape_, std::move(formula), *runtime_);
}

}  // namespace tensormount::derive
