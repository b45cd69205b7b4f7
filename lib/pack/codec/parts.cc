#include "pack/codec/parts.h"

#include "source/source.h"

namespace tensormount::pack {

uint64_t RowOrder::StoredAt(uint64_t position) const {
  const uint64_t in_group = position / row % rows_per_group();
  const uint64_t stored_row = in_group % ways * rows_per_way + in_group / ways;
  return position - in_group * row + stored_row * row;
}

Extent Part::extent() const {
  return {offset, TraitsOf(type).BytesFor(RoundUp(uint64_t{skip} + count, order.elements_per_group()))};
}

bool Part::is_valid() const {
  constexpr uint64_t kLargestGroup = 1 << 26;
  return type <= ElementType::MAX && count > 0 && offset <= kMaxSize && skip < order.elements_per_group() &&
         order.elements_per_group() <= kLargestGroup && order.row % TraitsOf(type).block_elements == 0;
}

void PartReader::ReadValues(std::span<float> out) {
  while (!out.empty()) {
    const Run run = NextRun(out.size());
    if (run.type == ElementType::Zero) {
      std::fill_n(out.data(), run.count, 0.0F);
    } else {
      WidenElements(run.type, run.blocks, run.first, out.first(run.count));
    }
    out = out.subspan(run.count);
  }
}

void PartReader::ReadBytes(MutableByteSpan out) {
  while (!out.empty()) {
    const Run run = NextRun(out.size());
    if (run.type == ElementType::Zero) {
      std::fill_n(out.data(), run.count, 0);
    } else {
      std::copy_n(run.blocks + run.first, run.count, out.data());
    }
    out = out.subspan(run.count);
  }
}

PartReader::Run PartReader::NextRun(uint64_t most) {
  if (taken_ == rest_.front().count) {
    rest_ = rest_.subspan(1);
    taken_ = 0;
    held_ = {};
    after_held_ = {};
  }
  const Part& part = rest_.front();
  Run run{part.type, nullptr, 0, std::min(most, part.count - taken_)};
  if (part.type != ElementType::Zero) {
    const ElementTraits& traits = TraitsOf(part.type);
    const RowOrder& order = part.order;
    const uint64_t position = part.skip + taken_;
    const uint64_t group_start = position - position % order.elements_per_group();
    Hold(part, {part.offset + traits.BytesFor(group_start), traits.BytesFor(order.elements_per_group())});
    run.blocks = held_.data();
    run.first = order.StoredAt(position) - traits.ElementsIn(held_offset_ - part.offset);
    const bool is_reordered = order.rows_per_group() > 1;
    run.count = std::min(run.count,
                         is_reordered ? order.row - position % order.row : traits.ElementsIn(held_.size()) - run.first);
  }
  taken_ += run.count;
  return run;
}

void PartReader::Hold(const Part& part, Extent needed) {
  if (!held_.empty() && needed.end() <= held_offset_ + held_.size()) return;
  held_offset_ = needed.offset;
  held_ = {};
  // A group of rows that spans two reads is copied to make it contiguous. Other groups are used without copying.
  Pieces pieces;
  for (uint64_t size = 0; size < needed.size; size += pieces.back().size()) {
    const uint64_t offset = needed.offset + size;
    if (after_held_.empty()) after_held_ = read_(part.file, {offset, part.extent().end() - offset});
    const uint64_t available = after_held_.size();
    const uint64_t taken = size == 0 && available >= needed.size ? available - available % needed.size
                                                                 : std::min(available, needed.size - size);
    pieces.push_back(after_held_.Part({0, taken}));
    after_held_ = after_held_.Part({taken, available - taken});
  }
  held_ = Join(pieces);
}

}  // namespace tensormount::pack
