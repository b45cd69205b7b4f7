#pragma once

// Aligns a tensor with another that holds some of the same weights, and measures how well one predicts the other.

#include "pack/write/landmarks.h"
#include "pack/write/segments.h"

namespace tensormount::pack {

// A `Landmark` (a short run of values) in a tensor that other tensors may be predicted from.
struct SourceLandmark {
  uint32_t file = 0;  // A number that the caller chooses to identify the file.
  const Source* content = nullptr;
  Landmark landmark;
  int depth = 1;  // The highest chain depth (see manifest.h) of any chunk in the tensor.
};

// A `Landmark` (a short run of values) in a tensor that the writer wants to predict from another tensor.
struct TargetLandmark {
  const Region* unit = nullptr;
  const Source* content = nullptr;
  Landmark landmark;
  // A new match must not start before this element. The elements before it are already matched to another source.
  uint64_t from = 0;
};

struct Alignment {
  // `target` and `source` each hold a short sample of the same weights. This shifts one tensor against the other until
  // the two samples line up. The resulting `segment` is the whole range in which the tensors then overlap.
  static Alignment Of(const TargetLandmark& target, const SourceLandmark& source);

  Segment segment;
  // The element index at which the segment ends, in each of the two tensors.
  uint64_t target_end = 0;
  uint64_t source_end = 0;
  // The compression ratio (compressed size over original size) that predicting from this source achieves. Only
  // TryAlignment sets it.
  double share = 0;
};

// Like Alignment::Of, but also test-encodes a sample, and checks whether the source's rows are permuted. Returns
// nullopt if predicting the target from the source is no better than compressing the target on its own.
std::optional<Alignment> TryAlignment(const TargetLandmark& target, const SourceLandmark& source,
                                      const ReadOptions& options);

}  // namespace tensormount::pack
