#pragma once

// Recognises the same weights in another type or shape, by comparing "landmarks": runs of 64 consecutive values.

#include <unordered_map>

#include "pack/write/units.h"

namespace tensormount::pack {

// Samples a `Landmark` (a run of 64 values) from the tensor `unit`. If the tensor is a 3-D stack of large matrices,
// each matrix gets its own sample. The result is empty if Coding::Predicted does not support the tensor's type.
std::vector<Landmark> LandmarksOf(const Region& unit, const Source& file, const ReadOptions& options);
// Takes another sample from the same tensor as the `Landmark` `tensor`. The search starts at element `from`, and skips
// runs in which all values are equal. Returns nullopt if it finds no usable run nearby.
std::optional<Landmark> NextLandmark(Landmark tensor, uint64_t from, const Source& file, const ReadOptions& options);
// Builds a `Landmark` from `values`, which are the tensor's values starting at element `position`.
Landmark LandmarkAt(Landmark tensor, uint64_t position, const float* values);

inline uint64_t ElementsOf(const Landmark& tensor) { return TraitsOf(tensor.type).ElementsIn(tensor.extent.size); }
// Reads up to `count` of the tensor's values as floats, starting at element `first`.
std::vector<float> ValuesOf(const Landmark& tensor, uint64_t first, uint64_t count, const Source& file,
                            const ReadOptions& options);
// The tensor's precision, roughly in bits per weight. It ranks copies of the same weights that have different types.
int BitsOf(const Landmark& tensor);
inline bool IsQuantised(const Landmark& tensor) { return BitsOf(tensor) <= 8; }

// Returns 1 minus the correlation between the two runs of values. That is 0 for the same values at any scale, and about
// 1 for unrelated values.
double DistanceBetween(const Landmark& a, const Landmark& b);
// Two samples count as the same weights if their DistanceBetween is at most this. Even the coarsest quantisation stays
// within this distance of the original weights.
inline constexpr double kFarthestMatch = 0.2;

// An index of `Landmark`s (short runs of tensor values). It finds similar runs without comparing all pairs.
class LandmarkIndex {
 public:
  // Adds `landmark` to the index. Find will report it as `number`. `place` is typically a file number, and matters only
  // if too many entries are similar. Find then prefers the entries nearest to its own `place` argument.
  void Add(const Landmark& landmark, uint32_t place, uint32_t number);
  // Returns, in ascending order, the `number` of each entry that may be similar to `landmark`.
  std::vector<uint32_t> Find(const Landmark& landmark, uint32_t place) const;

 private:
  struct Entry {
    uint32_t place;
    uint32_t number;
  };

  std::unordered_map<uint64_t, std::vector<Entry>> buckets_;  // Each bucket is sorted by `place`.
};

}  // namespace tensormount::pack
