#include "ops/tensor_slice.h"

#include <fmt/core.h>

#include <charconv>

#include "base/text.h"
#include "model/layout.h"
#include "model/tensor_names.h"
#include "model/values.h"
#include "source/compose.h"

namespace tensormount {
namespace {

std::vector<std::string_view> SplitAt(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(Trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

const Tensor* FindByName(const Model& model, std::string_view name) {
  const auto tensor = std::ranges::find(model.tensors, name, &Tensor::name);
  return tensor == model.tensors.end() ? nullptr : &*tensor;
}

}  // namespace

TensorSlice TensorSlice::Parse(const Model& model, const std::string& text) {
  const bool has_index =
      FindByName(model, text) == nullptr && text.ends_with(']') && text.find('[') != std::string::npos;
  const std::string name = text.substr(0, has_index ? text.rfind('[') : text.size());
  const Tensor* tensor = FindByName(model, name);
  if (tensor == nullptr) {
    const auto skipped = std::ranges::find(model.skipped, name, &Skipped::name);
    if (skipped != model.skipped.end()) Require(Need::kAllData, {&*skipped, 1}, model.files.front().name);
    throw Error(kUsage, model.files.front().name, "it has no tensor " + Quoted(name), SuggestTensorName(model, name));
  }
  if (const std::string why = WhyUndecodable(AsReals(*tensor)); !why.empty()) {
    throw Error(kUnsupported, model.files.front().name,
                fmt::format("the values of {} cannot be given, since {}", Quoted(name), why), "read its bytes");
  }

  TensorSlice slice(*tensor);
  std::vector<std::string_view> items;
  if (has_index) items = SplitAt(',', std::string_view(text).substr(name.size() + 1, text.size() - name.size() - 2));
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  auto rest = std::ranges::find(items, "...");
  if (rest != items.end()) rest = items.erase(rest);
  if (items.size() > tensor->shape.size()) slice.Fail("there are too many indexes");
  items.insert(rest, tensor->shape.size() - items.size(), ":");
  const Strides strides = RowMajorStrides(tensor->shape);
  for (size_t axis = 0; axis < items.size(); ++axis) slice.Choose(items[axis], tensor->shape[axis], strides[axis]);
  return slice;
}

void TensorSlice::Choose(std::string_view item, uint64_t size, uint64_t stride) {
  const auto length = static_cast<int64_t>(size);
  const auto number = [&](std::string_view text) {
    int64_t value = 0;
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
    if (failure != std::errc() || end != text.end() || value == INT64_MIN) Fail(Quoted(item) + " is not a valid index");
    return value;
  };
  const auto counted_from_start = [&](std::string_view text) { return number(text) + (number(text) < 0 ? length : 0); };
  const std::vector<std::string_view> parts = SplitAt(':', item);
  if (parts.size() == 1) {
    const int64_t index = counted_from_start(item);
    if (index < 0 || index >= length) Fail(fmt::format("{} is out of range", item));
    first_ += index * stride;
    return;
  }
  const int64_t step = parts.size() == 3 && !parts[2].empty() ? number(parts[2]) : 1;
  if (parts.size() > 3 || step == 0) Fail(Quoted(item) + " is not a valid index");
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto bound = [&](std::string_view text, bool is_top) {
    return text.empty() ? lowest + (is_top ? length : 0)
                        : std::clamp(counted_from_start(text), lowest, lowest + length);
  };
  const int64_t start = bound(parts[0], step < 0);
  const int64_t stop = bound(parts[1], step > 0);
  shape_.push_back(DivideUp(std::max<int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step)));
  steps_.push_back(shape_.back() > 1 ? static_cast<int64_t>(step * stride) : 0);
  if (shape_.back() > 0) first_ += start * stride;
}

void TensorSlice::Fail(std::string_view cause) const {
  throw Error(kUsage, tensor_->name, fmt::format("it is {}, and {}", ShapeText(tensor_->shape), cause),
              "index it as in NAME[0:4,-1]");
}

uint64_t TensorSlice::ElementAt(std::span<const uint64_t> index) const {
  uint64_t element = first_;
  for (size_t axis = 0; axis < index.size(); ++axis) element += index[axis] * steps_[axis];
  return element;
}

Tensor TensorSlice::AsTensor(Runtime& runtime) const {
  if (std::ranges::any_of(steps_, [](int64_t step) { return step < 0; })) Fail("a picture cannot have a negative step");
  if (Product(shape_) == 0 || tensor_->dtype->kind == dtypes::kComplex) Fail("this has no real values to draw");
  const SourcePtr values = CastTo(dtypes::kF32, *tensor_, runtime).data;
  const SourcePtr from_first = Slice(values, {first_ * sizeof(float), values->size() - first_ * sizeof(float)});
  return {tensor_->name, &dtypes::kF32, shape_,
          Gather(from_first, sizeof(float), shape_, Strides(steps_.begin(), steps_.end()), runtime)};
}

}  // namespace tensormount
