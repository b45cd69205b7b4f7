#pragma once

// The layout of one cached value in LMDB records. docs/cache.md describes it.

#include <array>
#include <string>

#include "cache/key.h"

namespace tensormount::entry {

// A value is split into pieces of this size, with one record each. LMDB needs contiguous pages for a record, so a
// uniform, modest size limits fragmentation.
inline constexpr uint64_t kPieceSize = 256 * kKiB;
// A piece is split into cells, each with its own checksum, so that a read copies and checks little more than it was
// asked for.
inline constexpr uint64_t kCellSize = 16 * kKiB;
inline constexpr uint64_t kLargestValue = 256 * kMiB;
inline constexpr size_t kRecordKeySize = sizeof(Key) + 2;

// The checksums of a piece's cells. A piece's record holds these, followed by the cells.
using CellSums = std::array<uint8_t, kPieceSize / kCellSize * sizeof(uint64_t)>;

struct Header {
  uint64_t stamp;  // The start time of the last writer that used the value.
  uint64_t size;
  uint64_t seal;
};

// Record 0 is the header, and the pieces follow.
std::string RecordKey(const Key& key, uint64_t record);

// Calls visit(record key, overlap) for each piece that `extent` overlaps. `extent` must start on a cell boundary.
void ForEachPiece(const Key& key, Extent extent, const auto& visit) {
  for (uint64_t number = extent.offset / kPieceSize; number * kPieceSize < extent.end(); ++number) {
    visit(RecordKey(key, 1 + number), extent.Overlap({number * kPieceSize, kPieceSize}));
  }
}

// A hash of the key and the size. It validates the size in the header, and is mixed into each cell's checksum so that
// an intact cell from another value fails its check too.
uint64_t SealOf(const Key& key, uint64_t size);

// The checksums of `cells`, which start at `offset` in their value and lie within one piece.
CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal);

}  // namespace tensormount::entry
