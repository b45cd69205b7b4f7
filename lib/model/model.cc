#include "model/model.h"

#include <fmt/ranges.h>

namespace tensormount {

std::string ShapeText(const Shape& shape) { return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x")); }

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::string_view NameOf(ElementOrder order) {
  constexpr std::array kNames = {"row-major", "transposed", "cpu-specific"};
  return kNames.at(static_cast<size_t>(order));
}

SourcePtr Configuration::Open(const std::string& name) const {
  if (const auto file = changed.find(name); file != changed.end()) return file->second;
  return folder && folder->Find(name) ? folder->Open(name) : nullptr;
}

uint64_t Model::tensor_bytes() const {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.data->size();
  return total;
}

uint64_t Model::end_offset() const {
  uint64_t end = 0;
  for (const Tensor& tensor : tensors) {
    tensor.data->VisitBacking({0, tensor.data->size()},
                              [&](const Source&, Extent extent) { end = std::max(end, extent.end()); });
  }
  return end;
}

}  // namespace tensormount
