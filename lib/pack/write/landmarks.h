#pragma once

// Recognises the same weights in another type or shape, by a few of their values.

#include <unordered_map>

#include "pack/write/units.h"

namespace tensormount::pack {

// Returns one landmark for the unit, or one for each large matrix in a stack of matrices. Returns none if the unit's
// type cannot be predicted.
std::vector<Landmark> LandmarksOf(const Region& unit, const Source& file, const ReadOptions& options);
// Returns another landmark in the same tensor: the first run of values, at or after element `from`, that are not all
// equal. Returns nullopt if there is no such run nearby.
std::optional<Landmark> NextLandmark(Landmark tensor, uint64_t from, const Source& file, const ReadOptions& options);
// Builds a landmark from `values`, which are the tensor's values starting at element `position`.
Landmark LandmarkAt(Landmark tensor, uint64_t position, const float* values);

inline uint64_t ElementsOf(const Landmark& tensor) { return TraitsOf(tensor.type).ElementsIn(tensor.extent.size); }
// Reads up to `count` of the tensor's values as floats, starting at element `first`.
std::vector<float> ValuesOf(const Landmark& tensor, uint64_t first, uint64_t count, const Source& file,
                            const ReadOptions& options);
// The tensor's precision, roughly in bits for each weight. Used to rank forms of the same weights.
int BitsOf(const Landmark& tensor);
inline bool IsQuantised(const Landmark& tensor) { return BitsOf(tensor) <= 8; }

// Returns 1 minus the correlation: 0 for the same values at any scale, and about 1 for unrelated values.
double DistanceBetween(const Landmark& a, const Landmark& b);
// The largest distance that counts as a match. Even the coarsest quantisation stays closer than this to its source.
inline constexpr double kFarthestMatch = 0.2;

// Finds the landmarks that may be near another, without comparing all pairs.
class LandmarkIndex {
 public:
  // Indexes `landmark` under the caller's `number`. `place` is a position such as a file number: if there are too many
  // similar landmarks, Find returns those whose `place` is closest to its own.
  void Add(const Landmark& landmark, uint32_t place, uint32_t number);
  // Returns the numbers of the candidate landmarks, sorted.
  std::vector<uint32_t> Find(const Landmark& landmark, uint32_t place) const;

 private:
  struct Entry {
    uint32_t place;
    uint32_t number;
  };

  std::unordered_map<uint64_t, std::vector<Entry>> buckets_;  // Each bucket is sorted by `place`.
};

}  // namespace tensormount::pack
