#include "ops/find_scales.h"

namespace tensormount {
namespace {

// A dimension of `length` elements is split into `tiles` tiles, each with its own scale. Guesses the tile length, which
// is usually a power of two. The last tile may be shorter. For example, 300 elements in 3 tiles gives 128.
uint64_t TileLength(uint64_t length, uint64_t tiles) {
  const uint64_t least = DivideUp(length, tiles);
  return DivideUp(length, std::bit_ceil(least)) == tiles ? std::bit_ceil(least) : least;
}

const DType* TypeOfScales(const Tensor& scales) {
  if (*scales.dtype == dtypes::kU8) return &dtypes::kF8E8M0;
  const bool is_float = scales.dtype->widen != nullptr && scales.dtype->block_elements == 1;
  return is_float || *scales.dtype == dtypes::kF32 ? scales.dtype : nullptr;
}

}  // namespace

ScaleFinder::ScaleFinder(const Model& model) {
  for (const Tensor& tensor : model.tensors) {
    if (tensor.name.find("scale") != std::string::npos) scales_[tensor.name] = &tensor;
  }
}

std::shared_ptr<const pack::TileScales> ScaleFinder::Find(const Tensor& weight) const {
  if ((*weight.dtype != dtypes::kF8E4M3 && *weight.dtype != dtypes::kF8E5M2) || weight.shape.empty()) return nullptr;
  const std::string module = weight.name.substr(0, weight.name.rfind('.') + 1);
  for (const std::string& name : {weight.name + "_scale", weight.name + "_scale_inv", module + "scale_weight",
                                  module + "qscale_weight", module + "scale"}) {
    const auto found = scales_.find(name);
    if (found == scales_.end()) continue;
    const Tensor& scales = *found->second;
    if (TypeOfScales(scales) == nullptr || scales.element_count() == 0 || weight.element_count() == 0) continue;
    const uint64_t columns = weight.shape.back();
    const uint64_t rows = weight.element_count() / columns;
    const bool has_tiles = scales.shape.size() == weight.shape.size();
    const uint64_t per_row = has_tiles ? scales.shape.back() : 1;
    const uint64_t tile_rows = scales.element_count() / per_row;
    if (std::max(rows, columns) > INT32_MAX) continue;
    const pack::Scaling::Tiles tiles{
        static_cast<uint32_t>(columns), static_cast<uint32_t>(TileLength(columns, per_row)),
        static_cast<uint32_t>(has_tiles ? TileLength(rows, tile_rows) : DivideUp(rows, tile_rows))};
    return std::make_shared<pack::TileScales>(pack::TileScales{scales.data, TypeOfScales(scales), tiles});
  }
  return nullptr;
}

}  // namespace tensormount
