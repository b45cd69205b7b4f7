#include "pack/write/alignment.h"

#include "pack/write/sketch_index.h"

namespace tensormount::pack {
namespace {

struct SizeRatios {
  double predicted = 1;
  double alone = 1;
};

// Encodes a sample from the middle of `segment`, to estimate its compression ratio with and without prediction
// from `source`.
SizeRatios TrySegment(const Segment& segment, const TargetLandmark& target, const SourceLandmark& source,
                      const ReadOptions& options) {
  constexpr uint64_t kWindow = 16 * kKiB;  // In elements.
  const Region& unit = *target.unit;
  const ElementTraits& traits = TraitsOf(target.landmark.type);
  const uint64_t count = std::min(segment.elements.size, kWindow);
  const Extent window{
      unit.extent.offset + traits.BytesFor(segment.elements.offset + (segment.elements.size - count) / 2),
      traits.BytesFor(count)};
  const std::optional<PieceParts> parts = PieceParts::Of({&segment, 1}, unit, window);
  if (!parts) return {};
  const Bytes bytes = target.content->Read(window, options);
  const ReadSome read = [&](uint32_t /*file*/, Extent extent) { return source.content->Read(extent, options); };
  const Bytes stored = parts->Encode(bytes.span(), unit, read, Goal::kFast, options);
  // Even a perfect prediction stores one byte. Subtract that byte, so that a perfect prediction has a ratio of 0.
  return {static_cast<double>(stored.size() - 1) / static_cast<double>(bytes.size()),
          std::min(EstimatedShare(bytes, unit.dtype), 1.0)};
}

// Detects llama.cpp's row permutation, which interleaves the two halves of each attention head in Q and K. Row 1 of the
// permuted tensor is then row head_size / 2 of the original, so finding that row reveals the head size. Either the
// target or the source may be the permuted tensor.
std::optional<RowOrder> FindRowOrder(const Alignment& alignment, const TargetLandmark& target,
                                     const SourceLandmark& source, const ReadOptions& options) {
  // Head size 4 cannot be detected. The test for it would compare row 1 of one tensor with row 2 of the other. Those
  // rows match for every head size, because the permutation always moves row 1 to row 2.
  constexpr uint16_t kSmallestHead = 6;
  constexpr uint16_t kLargestHead = 512;
  constexpr uint64_t kLargestGroup = 4 * kMiB;  // In elements.
  const uint32_t row = target.landmark.row;
  const uint64_t count = alignment.segment.elements.size;
  const bool is_whole_rows = row >= Landmark::kValues && count % row == 0 && alignment.segment.from.skip == 0 &&
                             row % TraitsOf(source.landmark.type).block_elements == 0;
  if (!is_whole_rows || count / row < 4) return std::nullopt;
  const auto start_of_row = [&](const auto& mark, uint64_t end, uint64_t number) {
    const uint64_t position = end - count + number * row;
    return LandmarkAt(mark.landmark, position,
                      ValuesOf(mark.landmark, position, Landmark::kValues, *mark.content, options).data());
  };
  const Landmark targets_second = start_of_row(target, alignment.target_end, 1);
  const Landmark sources_second = start_of_row(source, alignment.source_end, 1);
  std::optional<RowOrder> best;
  double least = std::min(kFarthestMatch, DistanceBetween(targets_second, sources_second));
  const auto consider = [&](RowOrder order, double distance) {
    if (distance < least) best = order;
    least = std::min(least, distance);
  };
  for (uint16_t head = kSmallestHead; head <= kLargestHead && uint64_t{head} * row <= kLargestGroup; head += 2) {
    if (count / row % head != 0) continue;
    const uint16_t half = head / 2;
    consider({row, 2, half}, DistanceBetween(targets_second, start_of_row(source, alignment.source_end, half)));
    consider({row, half, 2}, DistanceBetween(start_of_row(target, alignment.target_end, half), sources_second));
  }
  return best;
}

}  // namespace

Alignment Alignment::Of(const TargetLandmark& target, const SourceLandmark& source) {
  const Landmark& here = target.landmark;
  const Landmark& there = source.landmark;
  const uint64_t before = std::min(here.position - target.from, there.position);
  const uint64_t after = std::min(ElementsOf(here) - here.position, ElementsOf(there) - there.position);
  const uint64_t in_unit = TraitsOf(here.type).ElementsIn(here.extent.offset - target.unit->extent.offset);
  const ElementTraits& traits = TraitsOf(there.type);
  const uint64_t start = there.position - before;
  const Part from{.offset = there.extent.offset + traits.BytesFor(start),
                  .file = source.file,
                  .skip = static_cast<uint32_t>(start % traits.block_elements),
                  .order = {traits.block_elements},
                  .type = there.type};
  return {{{in_unit + here.position - before, before + after}, from}, here.position + after, there.position + after};
}

std::optional<Alignment> TryAlignment(const TargetLandmark& target, const SourceLandmark& source,
                                      const ReadOptions& options) {
  // Prediction works well only if the rows are in the right order. So skip the search for a row permutation if the size
  // with prediction is at most this fraction of the size with ordinary compression.
  constexpr double kClearlyRight = 0.25;
  Alignment alignment = Alignment::Of(target, source);
  SizeRatios shares = TrySegment(alignment.segment, target, source, options);
  const std::optional<RowOrder> order =
      shares.predicted > kClearlyRight * shares.alone ? FindRowOrder(alignment, target, source, options) : std::nullopt;
  if (order) {
    Segment reordered = alignment.segment;
    reordered.from.order = *order;
    if (const SizeRatios other = TrySegment(reordered, target, source, options); other.predicted < shares.predicted) {
      alignment.segment = reordered;
      shares = other;
    }
  }
  alignment.share = shares.predicted;
  return WithDepthPenalty(shares.predicted, source.depth) <= shares.alone ? std::optional(alignment) : std::nullopt;
}

}  // namespace tensormount::pack
