#pragma once

#include "pack/write/landmarks.h"
#include "pack/write/segments.h"

// Lays one tensor over another that has some of its values, and tries how well that predicts it.
namespace tensormount::pack {

// A place in a tensor that others may be predicted from.
struct SourceMark {
  uint32_t file = 0;  // In the caller's numbering.
  const Source* content = nullptr;
  Landmark landmark;
  int cost = 1;  // The most of any chunk in the tensor.
};

// A place in a unit that is to be predicted.
struct TargetMark {
  const Region* unit = nullptr;
  const Source* content = nullptr;
  Landmark landmark;
  uint64_t from = 0;  // The element of the landmark's tensor where what is still to be found starts.
};

struct Alignment {
  // The two landmarks are taken to be the same values. It reaches as far as both tensors do.
  static Alignment Of(const TargetMark& target, const SourceMark& source);

  Segment segment;
  // Where it ends in the tensors of the two landmarks.
  uint64_t target_end = 0;
  uint64_t source_end = 0;
  double share = 0;  // Of its size that the target takes with it, once that has been tried.
};

// The same, with the order of rows that predicts best. None if that is no better than coding the target alone.
std::optional<Alignment> TryAlignment(const TargetMark& target, const SourceMark& source, const ReadOptions& options);

}  // namespace tensormount::pack
