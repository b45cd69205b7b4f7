#pragma once

// Coding::Predicted. Elements are predicted from the same weights in another type or layout, and only the prediction
// errors and any quantisation scales are stored.

#include <vector>

#include "base/bytes.h"
#include "pack/codec/goal.h"
#include "pack/codec/parts.h"

namespace tensormount::pack {

inline constexpr uint64_t kLargestPredictedChunk = kMiB;

// The manifest's description of a predicted chunk.
struct Prediction {
  // Whether the parts are valid, suit the type, and have an element for each one in a chunk of `size` bytes.
  bool IsValidFor(uint64_t size) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;  // The number of bytes before the chunk's first whole quantisation block.
  std::span<const Part> parts;
};

// The scales that FP8 elements are multiplied by. Each applies to a tile of a matrix.
struct Scaling {
  static constexpr uint64_t kMaxScales = 1 << 20;

  // The geometry of the tiles, in its on-disk layout.
  struct Tiles {
    uint32_t per_row() const { return DivideUp(columns, width); }

    uint32_t columns = 1 << 22;  // The number of columns in the matrix.
    uint32_t width = 1 << 22;
    uint32_t height = 1;
    uint32_t first_row = 0;  // The row of the chunk's first element, counted from the top of its tile.
    uint32_t first_column = 0;
  };

  // The number of scales that `elements` elements need, rounded up to whole rows of tiles.
  uint64_t CountFor(uint64_t elements) const;

  Tiles tiles;
  std::vector<float> scales = {1};
};

// Inputs that only the encoder needs, and that are not in the manifest.
struct PredictionHints {
  const DType* dtype = nullptr;
  Goal goal = Goal::kFast;
  Scaling scaling;
};

// The result may be longer than the original.
Bytes EncodePredicted(ByteSpan bytes, const Prediction& prediction, const ReadSome& read, const PredictionHints& hints);
// Returns nullopt if `stored` is malformed. The result may use the caller's memory at `destination` (see Buffer).
std::optional<Bytes> DecodePredicted(ByteSpan stored, size_t size, const Prediction& prediction, const ReadSome& read,
                                     uint8_t* destination = nullptr);

// The encoder and decoder for one element type. `blocks` is one or more whole blocks of that type, and `reference`
// supplies one source element for each element in them.
struct Predictor {
  Bytes (*encode)(ByteSpan blocks, PartReader& reference, const PredictionHints& hints);
  bool (*decode)(ByteSpan stored, PartReader& reference, MutableByteSpan blocks);
};

// How many elements are processed at a time, so that the data stays in the CPU cache between stages.
inline constexpr size_t kStripElements = 2048;

}  // namespace tensormount::pack
