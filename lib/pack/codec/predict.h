#pragma once

#include <vector>

#include "pack/codec/entropy.h"
#include "pack/codec/parts.h"

// Predicted chunks. Elements are guessed from those of another form of the same weights, and only the wrong guesses and
// the scales of a quantisation are stored.
namespace tensormount::pack {

inline constexpr uint64_t kLargestPredictedChunk = kMiB;

// What the manifest says of one.
struct Prediction {
  // Whether the parts are valid, suit the type, and have an element for each one in a chunk of `size` bytes.
  bool Suits(uint64_t size) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;  // The bytes before its first whole block.
  std::span<const Part> parts;
};

// The scales that FP8 elements are multiplied by. Each applies to a tile of a matrix.
struct Scaling {
  static constexpr uint64_t kMostScales = 1 << 20;

  // As it is in the file.
  struct Tiles {
    uint32_t per_row() const { return DivideUp(columns, width); }

    uint32_t columns = 1 << 22;  // Of the matrix.
    uint32_t width = 1 << 22;
    uint32_t height = 1;
    uint32_t first_row = 0;  // Where the first element is, in its row of tiles.
    uint32_t first_column = 0;
  };

  // How many scales `elements` elements need: whole rows of tiles.
  uint64_t CountFor(uint64_t elements) const;

  Tiles tiles;
  std::vector<float> scales = {1};
};

// What the writer knows beyond that.
struct PredictionHints {
  const DType* dtype = nullptr;
  Goal goal = Goal::kFast;
  Scaling scaling;
};

// The result may be longer than the original.
Bytes EncodePredicted(ByteSpan bytes, const Prediction& prediction, const ReadSome& read, const PredictionHints& hints);
// None if `stored` is malformed. The result may use `lent`, as a Buffer does.
std::optional<Bytes> DecodePredicted(ByteSpan stored, size_t size, const Prediction& prediction, const ReadSome& read,
                                     uint8_t* lent = nullptr);

// One type's way of guessing. It is given one or more whole blocks, and a reader that has an element for each of
// theirs.
struct Predictor {
  Bytes (*encode)(ByteSpan blocks, PartReader& reference, const PredictionHints& hints);
  bool (*decode)(ByteSpan stored, PartReader& reference, MutableByteSpan blocks);
};

// How many elements go through each step at a time, so that the steps meet in the processor's cache.
inline constexpr size_t kStripElements = 2048;

}  // namespace tensormount::pack
