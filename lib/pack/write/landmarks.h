#pragma once

#include <unordered_map>

#include "pack/write/units.h"

// Recognises the same weights in another type or shape, by a few of their values.
namespace tensormount::pack {

// One for the unit, or for each large matrix in a stack. None if it holds no numbers that can be predicted.
std::vector<Landmark> LandmarksOf(const Region& unit, const Source& file, const ReadOptions& options);
// Another for the same tensor: the first values from element `from` on that are not all equal, if any are near.
std::optional<Landmark> NextLandmark(Landmark tensor, uint64_t from, const Source& file, const ReadOptions& options);
// The one for `values`, which are those of the tensor from `position` on.
Landmark LandmarkAt(Landmark tensor, uint64_t position, const float* values);

inline uint64_t ElementsOf(const Landmark& tensor) { return TraitsOf(tensor.type).ElementsIn(tensor.extent.size); }
// Those of the tensor from `first` on: `count` of them, or as many as there are.
std::vector<float> ValuesOf(const Landmark& tensor, uint64_t first, uint64_t count, const Source& file,
                            const ReadOptions& options);
// How much of a weight its type keeps.
int BitsOf(const Landmark& tensor);
inline bool IsQuantised(const Landmark& tensor) { return BitsOf(tensor) <= 8; }

// One less their correlation: 0 for the same values at any scale, and about 1 for strangers.
double DistanceBetween(const Landmark& a, const Landmark& b);
// Even the coarsest quantisation leaves a tensor nearer than this.
inline constexpr double kFarthestMatch = 0.2;

// Finds the landmarks that may be near another, without comparing all pairs.
class LandmarkIndex {
 public:
  // Where there are too many near copies, those whose `place` is closest are found.
  void Add(const Landmark& landmark, uint32_t place, uint32_t number);
  // Their numbers, in order.
  std::vector<uint32_t> Find(const Landmark& landmark, uint32_t place) const;

 private:
  struct Entry {
    uint32_t place;
    uint32_t number;
  };

  std::unordered_map<uint64_t, std::vector<Entry>> buckets_;  // Each in order of place.
};

}  // namespace tensormount::pack
