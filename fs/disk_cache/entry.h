#pragma once

#include <array>
#include <string>

#include "cache/key.h"

// How one cached value lies in LMDB's records. docs/cache.md describes it.
namespace tensormount::entry {

// LMDB needs adjacent pages for a record. Pieces of one modest size keep free runs usable.
inline constexpr uint64_t kPieceSize = 256 * kKiB;
// Each cell has its own checksum, so that a read copies and checks little more than it was asked for.
inline constexpr uint64_t kCellSize = 16 * kKiB;
inline constexpr uint64_t kLargestValue = 256 * kMiB;
inline constexpr size_t kRecordKeySize = sizeof(Key) + 2;

// A piece's record is these, and then its cells.
using CellSums = std::array<uint8_t, kPieceSize / kCellSize * sizeof(uint64_t)>;

struct Header {
  uint64_t stamp;  // Of the writer that used it last.
  uint64_t size;
  uint64_t seal;
};

// Record 0 is the header, and the pieces follow.
std::string RecordKey(const Key& key, uint64_t record);

// `extent` starts on a cell. Visits its part of each piece.
void ForEachPiece(const Key& key, Extent extent, const auto& visit) {
  for (uint64_t number = extent.offset / kPieceSize; number * kPieceSize < extent.end(); ++number) {
    visit(RecordKey(key, 1 + number), extent.Overlap({number * kPieceSize, kPieceSize}));
  }
}

// Vouches for a value's size, and goes into each of its checksums, so that a sound cell in the wrong place fails too.
uint64_t SealOf(const Key& key, uint64_t size);

// The checksums of `cells`, which lie at `offset` in their value and within one piece.
CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal);

}  // namespace tensormount::entry
