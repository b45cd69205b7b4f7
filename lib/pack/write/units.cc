#include "pack/write/units.h"

#include <fmt/core.h>

namespace tensormount::pack {
namespace {

constexpr uint64_t kSmallRegion = 16 * kKiB;
constexpr uint64_t kLargestPadding = 512;

std::vector<Region> Tile(const FileToPack& file) {
  std::vector<Region> tensors = file.tensors;
  std::ranges::stable_sort(tensors, {}, &Region::extent);
  std::vector<Region> tiles;
  uint64_t end = 0;
  const auto extend_to = [&](uint64_t offset, Region tile) {
    tile.extent = {end, offset - end};
    if (offset > end) tiles.push_back(std::move(tile));
    end = std::max(end, offset);
  };
  for (const Region& tensor : tensors) {
    extend_to(tensor.extent.offset, {});
    extend_to(tensor.extent.end(), tensor);
  }
  extend_to(file.content->size(), {});
  return tiles;
}

}  // namespace

uint64_t KindOf(const DType& dtype, std::string_view shape) {
  return FastHash(AsBytes(fmt::format("{} {}", dtype.name, shape)));
}

std::vector<Region> UnitsOf(const FileToPack& file) {
  std::vector<Region> units;
  bool last_is_open = false;
  for (const Region& tile : Tile(file)) {
    const bool is_small = tile.extent.size < kSmallRegion;
    if (is_small && last_is_open && units.back().extent.size + tile.extent.size <= kChunkSize) {
      Region& last = units.back();
      if (last.dtype == nullptr) last.dtype = tile.dtype;
      last.extent.size += tile.extent.size;
      last.kind = 0;
      last.is_mixed = true;
      continue;
    }
    units.push_back(tile);
    last_is_open = is_small && (tile.dtype != nullptr || tile.extent.size < kLargestPadding);
  }
  for (Region& unit : units) {
    if (unit.dtype != nullptr && unit.kind == 0) unit.kind = KindOf(*unit.dtype, "various");
  }
  return units;
}

bool IsMatchable(const Region& unit) { return unit.dtype != nullptr && unit.extent.size >= kSmallRegion; }

std::vector<Extent> HeaderRangesOf(const FileToPack& file) {
  if (file.needed == FileToPack::Needed::kNothing) return {};
  std::vector<Extent> ranges;
  const uint64_t size = file.content->size();
  const auto add = [&](Extent extent) {
    if (extent.size == 0) return;
    if (ranges.empty() || ranges.back().end() < extent.offset) return ranges.push_back(extent);
    ranges.back().size = std::max(ranges.back().end(), extent.end()) - ranges.back().offset;
  };
  add({0, std::min(size, 4 * kKiB)});  // The file's format is detected from its first bytes.
  const uint64_t from = file.needed == FileToPack::Needed::kEnds ? size - std::min(size / 16, 64 * kKiB) : 0;
  for (const Region& tile : Tile(file)) {
    if (tile.dtype == nullptr) add(tile.extent.Overlap({from, size - from}));
  }
  return ranges;
}

}  // namespace tensormount::pack
