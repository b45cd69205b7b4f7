#pragma once

#include <unordered_map>

#include "pack/codec/subtract.h"
#include "pack/write/units.h"

// Finds the tensors that a new one may be coded against, without comparing all pairs.
namespace tensormount::pack {

// The part of a unit that its sketch is taken from, and that is tried against a relative's.
Extent WindowOf(Extent unit);
inline Numbers NumbersOf(const Region& unit) { return Numbers::Of(unit.dtype, unit.extent.size); }
Sketch SketchOf(const Region& unit, const Source& file, const ReadOptions& options);

struct Relative {
  uint32_t file = 0;  // In the writer's numbering.
  const Sketch* sketch = nullptr;
  int cost = 1;  // The most of any chunk in it.
};

struct Likeness {
  Relative relative;
  double bits = 0;  // What an element of the difference would take, roughly. 0 if the sketches are equal.
};

// The size of a difference, made dearer by what its reference costs.
double Weighed(double size, int cost);
// The lower the better.
inline double ScoreOf(const Likeness& likeness) { return Weighed(likeness.bits + 0.02, likeness.relative.cost); }
// Sketches cannot tell scores apart that are within this factor.
inline constexpr double kCloseCall = 1.25;

class Relatives {
 public:
  // `numbers` are those of the relative's type.
  void Add(const Relative& relative, Numbers numbers);
  // Those that are more like `sketch` than chance, in the order that they were added.
  std::vector<Likeness> Find(const Sketch& sketch, Numbers numbers) const;

 private:
  std::vector<Relative> all_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> buckets_;
};

}  // namespace tensormount::pack
