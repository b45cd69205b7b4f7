#include "pack/write/segments.h"

#include "pack/write/sketch_index.h"

namespace tensormount::pack {
namespace {

// Re-expresses `segment` in raw bytes rather than elements. Returns nullopt unless the source tensor has type `type`
// and the segment covers whole quantisation blocks. Bytes are preferred because copying them preserves every bit, even
// in a NaN, while converting values may not.
std::optional<Segment> AsMovedBytes(Segment segment, ElementType type) {
  const ElementTraits& traits = TraitsOf(type);
  Part& from = segment.from;
  const bool is_whole_blocks =
      (segment.elements.offset | segment.elements.size | from.skip) % traits.block_elements == 0;
  if (from.type != type || !is_whole_blocks) return std::nullopt;
  segment.elements = {traits.BytesFor(segment.elements.offset), traits.BytesFor(segment.elements.size)};
  from.type = ElementType::Byte;
  from.skip = traits.BytesFor(from.skip);
  from.order.row = from.order.rows_per_group() > 1 ? traits.BytesFor(from.order.row) : 1;
  return segment;
}

// Returns the source ranges that cover `elements`. Elements that are in none of `segments` get a `Part` of
// ElementType::Zero.
std::vector<Part> PartsOver(std::span<const Segment> segments, Extent elements) {
  std::vector<Part> parts;
  uint64_t end = elements.offset;
  const auto add_zeros_until = [&](uint64_t position) {
    if (position > end) parts.push_back({.count = static_cast<uint32_t>(position - end)});
  };
  for (const Segment& segment : segments) {
    const Extent wanted = segment.elements.Overlap(elements);
    if (wanted.size == 0) continue;
    add_zeros_until(wanted.offset);
    Part& part = parts.emplace_back(segment.from);
    const uint64_t position = part.skip + wanted.offset - segment.elements.offset;
    part.skip = position % part.order.elements_per_group();
    part.offset += TraitsOf(part.type).BytesFor(position - part.skip);
    part.count = wanted.size;
    end = wanted.end();
  }
  add_zeros_until(elements.end());
  return parts;
}

// Reads the FP8 scales for `elements` of the tensor `unit`. If any of those scales is unavailable, returns a
// single scale of 1.
Scaling ScalingFor(const Region& unit, Extent elements, const ReadOptions& options) {
  if (!unit.scales) return {};
  const auto& [data, dtype, tiles] = *unit.scales;
  const uint64_t row = elements.offset / tiles.columns;
  Scaling scaling{tiles};
  scaling.tiles.first_row = row % tiles.height;
  scaling.tiles.first_column = elements.offset % tiles.columns;
  const uint64_t count = scaling.CountFor(elements.size);
  const Extent wanted{row / tiles.height * tiles.per_row() * dtype->block_bytes, count * dtype->block_bytes};
  if (count > Scaling::kMaxScales || !wanted.FitsIn(data->size())) return {};
  scaling.scales.resize(count);
  Widen* const widen = *dtype == dtypes::kF32 ? TraitsOf(ElementType::F32).widen : dtype->widen;
  widen(data->Read(wanted, options).data(), count, scaling.scales.data());
  return scaling;
}

}  // namespace

bool IsBetter(const PlannedPrediction& prediction, double share, int depth) {
  constexpr double kMinGain = 0.002;
  return WithDepthPenalty(prediction.share + kMinGain, prediction.source_depth) < WithDepthPenalty(share, depth);
}

std::optional<PieceParts> PieceParts::Of(std::span<const Segment> segments, const Region& unit, Extent piece) {
  const ElementType type = ElementTypeOf(*unit.dtype).value();
  const ElementTraits& traits = TraitsOf(type);
  const Extent bytes{piece.offset - unit.extent.offset, piece.size};
  const uint64_t first = traits.ElementsIn(RoundUp(bytes.offset, traits.block_bytes));
  const uint64_t end = traits.ElementsIn(bytes.end());
  if (first >= end) return std::nullopt;

  const auto is_before = [&](const Segment& segment) { return segment.elements.end() <= first; };
  const auto has_started = [&](const Segment& segment) { return segment.elements.offset < end; };
  segments = {std::ranges::partition_point(segments, is_before), std::ranges::partition_point(segments, has_started)};
  if (segments.empty()) return std::nullopt;
  std::vector<Segment> moved;
  for (const Segment& segment : segments) {
    if (const std::optional<Segment> in_bytes = AsMovedBytes(segment, type)) moved.push_back(*in_bytes);
  }
  if (moved.size() == segments.size()) return PieceParts{ElementType::Byte, 0, bytes, PartsOver(moved, bytes)};
  const auto lead = static_cast<uint8_t>(traits.BytesFor(first) - bytes.offset);
  const Extent elements{first, end - first};
  return PieceParts{type, lead, elements, PartsOver(segments, elements)};
}

Bytes PieceParts::Encode(ByteSpan bytes, const Region& unit, const ReadSome& read, Goal goal,
                         const ReadOptions& options) const {
  const Scaling scaling = type == ElementType::Byte ? Scaling() : ScalingFor(unit, elements, options);
  return EncodePredicted(bytes, {type, lead, parts}, read, {unit.dtype, goal, scaling});
}

}  // namespace tensormount::pack
