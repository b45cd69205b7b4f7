#include "derive/dequantize/recipe.h"

#include <fmt/core.h>

#include "base/text.h"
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

}  // namespace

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
  formula.compute = std::bind_front(&Recipe::Compute, *this);
  return Computed(codes_.name, dtype, shape_, std::move(formula), *runtime_);
}

}  // namespace tensormount::derive
