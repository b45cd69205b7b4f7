#pragma once

// Maps ranges of a tensor being packed to the same weights in other tensors, called its sources. For each chunk of the
// tensor, works out which source ranges are needed to predict that chunk.

#include "pack/write/units.h"

namespace tensormount::pack {

// A run of elements that occurs both in the tensor being packed and in another tensor, the source.
struct Segment {
  Extent elements;  // The run's element indices, counted from the start of the tensor being packed.
  Part from;        // Where the run starts in the source tensor. Its `count` is unused.
};

struct PlannedPrediction {
  std::vector<Segment> segments;  // Sorted and non-overlapping.
  int source_depth = 1;           // The highest chain depth (see manifest.h) of any source chunk.
  double share = 1;               // The tensor's compressed size over its original size, estimated by encoding samples.
};

// Whether `prediction` is better than storing the tensor as a delta. `share` is the delta's compressed size over the
// original size, and `depth` is the chain depth of the delta's base. A delta is simpler, so it wins a tie.
bool IsBetter(const PlannedPrediction& prediction, double share, int depth);

// The source ranges (`parts`) from which one range of a tensor, usually one chunk, is predicted.
struct PieceParts {
  // Returns nullopt if no segment overlaps `piece`.
  static std::optional<PieceParts> Of(std::span<const Segment> segments, const Region& unit, Extent piece);

  // Encodes `bytes`, which must be the contents of the `piece` that was passed to Of().
  Bytes Encode(ByteSpan bytes, const Region& unit, const ReadSome& read, Goal goal, const ReadOptions& options) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;
  Extent elements;  // The predicted elements' indices, counted from the start of the tensor.
  std::vector<Part> parts;
};

}  // namespace tensormount::pack
