#pragma once

// Tensors that transformers builds by splitting, concatenating or stacking those in the file.

#include "derive/lora/loaded_names.h"

namespace tensormount::derive {

// A tensor that exists only once transformers has loaded the model: some rows of a tensor of the file, or several of
// them joined and stacked.
class Regrouped {
 public:
  // `tensor` is an index into the file's tensors.
  void AddPiece(size_t tensor, Destination destination);
  std::vector<size_t> sources() const;

  // Returns nullopt if a piece is missing, or if the pieces differ in type or shape.
  std::optional<Tensor> Assemble(std::span<const Tensor> tensors) const;
  // Puts the bytes of `changed` back where they came from. It must have the type and shape that Assemble gave.
  void WriteBack(const Tensor& changed, std::span<Tensor> tensors) const;

 private:
  struct Piece {
    uint64_t position() const {
      return destination.expert.value_or(0) * destination.joined.count + destination.joined.index;
    }

    size_t tensor;
    Destination destination;
  };

  std::vector<Piece> pieces_;
};

}  // namespace tensormount::derive
