#pragma once

// Describes the sources that a tensor is predicted from, and divides them into parts for each of its chunks.

#include "pack/write/units.h"

namespace tensormount::pack {

// A run of a unit's elements that also occurs in another tensor.
struct Segment {
  Extent elements;  // Counted from the unit's start.
  Part from;        // Where the run starts in the source tensor. Its `count` is unused.
};

struct PlannedPrediction {
  std::vector<Segment> segments;  // Sorted and non-overlapping.
  int source_depth = 1;           // The highest chain depth (see manifest.h) of any source chunk.
  double share = 1;               // The unit's ratio of compressed to original size, estimated by trials.
};

// Whether `prediction` beats a delta that has the compression ratio `share` and a base with chain depth `depth`. A
// delta is simpler, so it wins a tie.
bool IsBetter(const PlannedPrediction& prediction, double share, int depth);

// The prediction of one extent of a unit.
struct PieceParts {
  // Returns nullopt if no segment overlaps `piece`.
  static std::optional<PieceParts> Of(std::span<const Segment> segments, const Region& unit, Extent piece);

  // `bytes` are the contents of the `piece` that was passed to Of.
  Bytes Encode(ByteSpan bytes, const Region& unit, const ReadSome& read, Goal goal, const ReadOptions& options) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;
  Extent elements;  // Counted from the unit's start.
  std::vector<Part> parts;
};

}  // namespace tensormount::pack
