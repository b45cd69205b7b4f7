#pragma once

// Tensors that transformers builds while it loads a model, by splitting, concatenating or stacking the file's tensors.

#include "derive/lora/loaded_names.h"

namespace tensormount::derive {

// A tensor that exists only once transformers has loaded the model. It is either a range of rows from one tensor in the
// file, or several of the file's tensors concatenated or stacked.
class Regrouped {
 public:
  // Records that the file's tensor at index `tensor` supplies the piece that `destination` describes.
  void AddPiece(size_t tensor, Destination destination);
  std::vector<size_t> sources() const;

  // Builds the loaded tensor from the file's `tensors`. Returns nullopt if a piece is missing, or if the pieces differ
  // in type or shape.
  std::optional<Tensor> Assemble(std::span<const Tensor> tensors) const;
  // The inverse of Assemble: cuts `changed` into its pieces, and writes each piece back to its place in `tensors`.
  // `changed` must have the same type and shape as Assemble's result.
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
