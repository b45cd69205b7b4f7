#pragma once

// Finds similar tensors to use as delta bases for a new tensor, without comparing all pairs.

#include <unordered_map>

#include "pack/codec/subtract.h"
#include "pack/write/units.h"

namespace tensormount::pack {

// Returns the range in the middle of the tensor `unit` that is used as its sample, both for its `Sketch` and for trial
// delta encodings.
Extent WindowOf(Extent unit);
inline Numbers NumbersOf(const Region& unit) { return Numbers::Of(unit.dtype, unit.extent.size); }
Sketch SketchOf(const Region& unit, const Source& file, const ReadOptions& options);

// A candidate delta base: a tensor that may be subtracted from a similar tensor, so that only the difference is stored.
struct DeltaBase {
  uint32_t file = 0;  // A number that the caller chooses to identify the tensor's file.
  const Sketch* sketch = nullptr;
  int depth = 1;  // The highest chain depth (see manifest.h) of any chunk in the tensor.
};

struct SketchMatch {
  DeltaBase delta_base;
  double bits = 0;  // The estimated size of the delta, in bits per element. 0 if the two tensors' samples are equal.
};

// Returns a delta's `size`, inflated by a penalty for long delta chains. The penalty grows with `depth`, which is the
// chain depth (see manifest.h) of the delta's base.
double WithDepthPenalty(double size, int depth);
// Scores a candidate delta base. Lower is better.
inline double ScoreOf(const SketchMatch& match) { return WithDepthPenalty(match.bits + 0.02, match.delta_base.depth); }
// Scores come from small samples, so they cannot reliably rank candidates that are within this factor of each other.
inline constexpr double kScoreTolerance = 1.25;

// Looks up similar tensors by comparing small samples of their elements (see `Sketch`).
class SketchIndex {
 public:
  // Adds a tensor to the index. `numbers` is the numeric format of its elements.
  void Add(const DeltaBase& delta_base, Numbers numbers);
  // Returns the tensors that are more similar to `sketch` than chance would explain, in the order that they were added.
  std::vector<SketchMatch> Find(const Sketch& sketch, Numbers numbers) const;

 private:
  std::vector<DeltaBase> all_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> buckets_;
};

}  // namespace tensormount::pack
