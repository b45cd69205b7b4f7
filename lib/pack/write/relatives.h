#pragma once

// Finds similar tensors ("relatives") to use as delta bases for a new tensor, without comparing all pairs.

#include <unordered_map>

#include "pack/codec/subtract.h"
#include "pack/write/units.h"

namespace tensormount::pack {

// The range of a unit that its sketch is sampled from, and that is used for trial delta encodings.
Extent WindowOf(Extent unit);
inline Numbers NumbersOf(const Region& unit) { return Numbers::Of(unit.dtype, unit.extent.size); }
Sketch SketchOf(const Region& unit, const Source& file, const ReadOptions& options);

struct Relative {
  uint32_t file = 0;  // The writer's number for the file.
  const Sketch* sketch = nullptr;
  int cost = 1;  // The highest decode cost (see manifest.h) of any chunk in the tensor.
};

struct Likeness {
  Relative relative;
  double bits = 0;  // The estimated bits for each element of the delta. 0 if the sketches are equal.
};

// Returns the size of a delta with a penalty that grows with `cost`, the decode cost (chain depth) of its base.
double WithDepthPenalty(double size, int cost);
// Scores a candidate delta base. Lower is better.
inline double ScoreOf(const Likeness& likeness) {
  return WithDepthPenalty(likeness.bits + 0.02, likeness.relative.cost);
}
// Sketches are too small to rank candidates whose scores are within this factor of each other.
inline constexpr double kScoreTolerance = 1.25;

class Relatives {
 public:
  // `numbers` is the numeric format of the relative's elements.
  void Add(const Relative& relative, Numbers numbers);
  // Returns the tensors that are more similar to `sketch` than chance would explain, in the order that they were added.
  std::vector<Likeness> Find(const Sketch& sketch, Numbers numbers) const;

 private:
  std::vector<Relative> all_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> buckets_;
};

}  // namespace tensormount::pack
