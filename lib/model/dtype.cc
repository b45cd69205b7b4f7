#include "model/dtype.h"

namespace tensormount {

CheckedSize DType::BytesFor(std::span<const uint64_t> shape) const {
  const CheckedSize elements = Product(shape);
  if (!elements || *elements % block_elements != 0) return std::nullopt;
  return Multiply(*elements / block_elements, block_bytes);
}

}  // namespace tensormount
