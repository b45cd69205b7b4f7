#include "disk_cache/entry.h"

namespace tensormount::entry {

std::string RecordKey(const Key& key, uint64_t record) {
  return std::string(AsText(key)) + static_cast<char>(record >> 8) + static_cast<char>(record);
}

uint64_t SealOf(const Key& key, uint64_t size) { return FastHash(key, size); }

CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal) {
  std::array<uint64_t, kPieceSize / kCellSize> sums{};
  for (uint64_t at = 0; at < cells.size(); at += kCellSize) {
    sums[at / kCellSize] = FastHash(cells.subspan(at, std::min(kCellSize, cells.size() - at))) ^ (seal + offset + at);
  }
  return std::bit_cast<CellSums>(sums);
}

}  // namespace tensormount::entry
