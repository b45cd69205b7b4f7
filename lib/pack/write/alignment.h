#pragma once

// Aligns a tensor with another that holds some of the same weights, and measures how well one predicts the other.

#include "pack/write/landmarks.h"
#include "pack/write/segments.h"

namespace tensormount::pack {

// A landmark in a tensor that other tensors may be predicted from.
struct SourceLandmark {
  uint32_t file = 0;  // The caller's number for the file.
  const Source* content = nullptr;
  Landmark landmark;
  int depth = 1;  // The highest chain depth (see manifest.h) of any chunk in the tensor.
};

// A landmark in a tensor that is to be predicted.
struct TargetLandmark {
  const Region* unit = nullptr;
  const Source* content = nullptr;
  Landmark landmark;
  uint64_t from = 0;  // The index of the tensor's first element that earlier matches do not cover.
};

struct Alignment {
  // Aligns the tensors so that the two landmarks coincide. The segment extends as far as the tensors overlap.
  static Alignment Of(const TargetLandmark& target, const SourceLandmark& source);

  Segment segment;
  // The element index at which the segment ends, in each of the two tensors.
  uint64_t target_end = 0;
  uint64_t source_end = 0;
  double share = 0;  // The target's ratio of compressed to original size with this prediction. Set by TryAlignment.
};

// Like Alignment::Of, but also measures the prediction and picks the best row order. Returns nullopt if prediction is
// no better than compressing the target on its own.
std::optional<Alignment> TryAlignment(const TargetLandmark& target, const SourceLandmark& source,
                                      const ReadOptions& options);

}  // namespace tensormount::pack
