#include "derive/lora/regrouped.h"

#include "source/compose.h"

namespace tensormount::derive {

void Regrouped::AddPiece(size_t tensor, Destination destination) {
  pieces_.push_back({tensor, std::move(destination)});
}

std::vector<size_t> Regrouped::sources() const {
  std::vector<size_t> indices(pieces_.size());
  std::ranges::transform(pieces_, indices.begin(), &Piece::tensor);
  return indices;
}

std::optional<Tensor> Regrouped::Assemble(std::span<const Tensor> tensors) const {
  const Destination& kind = pieces_.front().destination;
  const Tensor& first = tensors[pieces_.front().tensor];
  if (first.shape.empty() || first.element_count() == 0 || first.shape[0] % kind.cut.count != 0 ||
      pieces_.size() % kind.joined.count != 0) {
    return std::nullopt;
  }
  const uint64_t size = first.data->size() / kind.cut.count;
  std::vector<SourcePtr> parts(pieces_.size());
  for (const Piece& piece : pieces_) {
    const Tensor& tensor = tensors[piece.tensor];
    const Destination& to = piece.destination;
    const bool is_alike = tensor.dtype == first.dtype && tensor.shape == first.shape &&
                          tensor.order == ElementOrder::kRowMajor && to.cut.count == kind.cut.count &&
                          to.joined.count == kind.joined.count;
    if (!is_alike || to.expert.value_or(0) >= parts.size() / kind.joined.count || parts[piece.position()]) {
      return std::nullopt;
    }
    parts[piece.position()] = Slice(tensor.data, {to.cut.index * size, size});
  }
  Shape shape = first.shape;
  shape[0] = shape[0] / kind.cut.count * kind.joined.count;
  if (kind.expert) shape.insert(shape.begin(), pieces_.size() / kind.joined.count);
  return Tensor{kind.name, first.dtype, std::move(shape), Concat(std::move(parts))};
}

void Regrouped::WriteBack(const Tensor& changed, std::span<Tensor> tensors) const {
  const uint64_t size = changed.data->size() / pieces_.size();
  for (const Piece& piece : pieces_) {
    SourcePtr& data = tensors[piece.tensor].data;
    const SourcePtr rows = Slice(changed.data, {piece.position() * size, size});
    const uint64_t start = piece.destination.cut.index * size;
    const uint64_t end = start + size;
    data =
        size == data->size() ? rows : Concat({Slice(data, {0, start}), rows, Slice(data, {end, data->size() - end})});
  }
}

}  // namespace tensormount::derive
