#include "model/model.h"

#include <fmt/format.h>

#include "base/text.h"

namespace tensormount {

std::string ShapeText(const Shape& shape) { return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x")); }

std::string_view NameOf(Order order) {
  constexpr std::array kNames = {"row-major", "transposed", "cpu-specific"};
  return kNames.at(static_cast<size_t>(order));
}

uint64_t Model::tensor_bytes() const {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.data->size();
  return total;
}

std::string Model::FailureText() const {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& cause) {
    return cause.what();
  }
  return "";
}

uint64_t Model::reach() const {
  uint64_t end = 0;
  for (const Tensor& tensor : tensors) {
    tensor.data->VisitOrigins({0, tensor.data->size()},
                              [&](const Source&, Extent extent) { end = std::max(end, extent.end()); });
  }
  return end;
}

void RequireUndamaged(const Model& model) {
  const auto lost = std::ranges::find_if(model.skipped, &Skipped::is_damage);
  if (lost == model.skipped.end()) return;
  throw CheckError(model.files.front().name, fmt::format("{} is lost ({})", Quoted(lost->name), lost->reason),
                   "use an intact copy");
}

}  // namespace tensormount
