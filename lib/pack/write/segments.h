#pragma once

#include "pack/write/units.h"

// What a unit is predicted from, and the parts that this gives each of its chunks.
namespace tensormount::pack {

// A run of a unit's elements that another tensor has too.
struct Segment {
  Extent elements;  // Counted from the unit's start.
  Part from;        // Where they start there. Its count is not used.
};

struct PlannedPrediction {
  std::vector<Segment> segments;  // In order and apart.
  int source_cost = 1;            // The most that any chunk which they need costs.
  double share = 1;               // Of its size that the unit will take, as trials suggest.
};

// Than a difference that takes `share` of the unit's size, from a relative of that cost. A difference is simpler, and
// so wins a tie.
bool IsBetter(const PlannedPrediction& prediction, double share, int cost);

// The prediction of one extent of a unit.
struct PieceParts {
  // None if no segment reaches it.
  static std::optional<PieceParts> Of(std::span<const Segment> segments, const Region& unit, Extent piece);

  // `bytes` are those of that extent.
  Bytes Encode(ByteSpan bytes, const Region& unit, const ReadSome& read, Goal goal, const ReadOptions& options) const;

  ElementType type = ElementType::Byte;
  uint8_t lead = 0;
  Extent elements;  // Counted from the unit's start.
  std::vector<Part> parts;
};

}  // namespace tensormount::pack
