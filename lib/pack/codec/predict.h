#pragma once

// Coding::Predicted. A chunk's elements are predicted from the same weights in another type or layout, for example Q4_0
// from BF16. Only the prediction errors and any quantisation scales are stored.

#include <vector>

#include "base/bytes.h"
#include "pack/codec/goal.h"
#include "pack/codec/parts.h"

namespace tensormount::pack {

inline constexpr uint64_t kLargestPredictedChunk = kMiB;

// The manifest's description of a chunk with Coding::Predicted. `parts` locates the elements that it is predicted from.
struct Prediction {
  // Whether this description is valid for a chunk of `size` bytes. Each of `parts` must be valid and compatible with
  // `type`, and together they must supply exactly one element for each element of the chunk.
  bool IsValidFor(uint64_t size) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;  // The number of bytes before the chunk's first whole quantisation block.
  std::span<const Part> parts;
};

// The scales that FP8 elements are multiplied by. Each applies to a tile of a matrix.
struct Scaling {
  static constexpr uint64_t kMaxScales = 1 << 20;

  // The geometry of the tiles. The struct has the same layout as on disk.
  struct Tiles {
    uint32_t per_row() const { return DivideUp(columns, width); }

    uint32_t columns = 1 << 22;  // The number of columns in the matrix.
    uint32_t width = 1 << 22;
    uint32_t height = 1;
    uint32_t first_row = 0;  // The row of the chunk's first element, counted from the top of its tile.
    uint32_t first_column = 0;
  };

  // The number of scales needed for a chunk of `elements` elements, rounded up to whole rows of tiles.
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

// Encodes `bytes` as corrections to `prediction`. The result may be longer than `bytes`.
Bytes EncodePredicted(ByteSpan bytes, const Prediction& prediction, const ReadSome& read, const PredictionHints& hints);
// Returns nullopt if `stored` is malformed. If `destination` is given, the result may be written to that memory instead
// of a new buffer.
std::optional<Bytes> DecodePredicted(ByteSpan stored, size_t size, const Prediction& prediction, const ReadSome& read,
                                     uint8_t* destination = nullptr);

// The encoder and decoder for one element type. `blocks` holds one or more whole blocks of that type. `reference`
// supplies the same weights from another tensor, one for each element in `blocks`. The prediction is computed from
// those weights.
struct Predictor {
  Bytes (*encode)(ByteSpan blocks, PartReader& reference, const PredictionHints& hints);
  bool (*decode)(ByteSpan stored, PartReader& reference, MutableByteSpan blocks);
};

// How many elements are processed at a time, so that the data stays in the CPU cache between stages.
inline constexpr size_t kStripElements = 2048;

}  // namespace tensormount::pack
