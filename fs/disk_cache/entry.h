#pragma once

// The layout of one cached value in LMDB records. docs/cache.md describes it.

#include <array>
#include <string>

#include "cache/key.h"

namespace tensormount::entry {

// A cached value is split into pieces of this size, and each piece is one LMDB record. LMDB needs contiguous pages for
// a record, so a uniform, modest size limits fragmentation.
inline constexpr uint64_t kPieceSize = 256 * kKiB;
// Each piece of a value is split into cells of this size. A cell has its own checksum, so that a read copies and checks
// little more than it was asked for.
inline constexpr uint64_t kCellSize = 16 * kKiB;
inline constexpr uint64_t kLargestValue = 256 * kMiB;
inline constexpr size_t kRecordKeySize = sizeof(Key) + 2;

// The checksums of all the cells in one piece of a value. The piece's LMDB record holds the checksums, and then the
// data.
using CellSums = std::array<uint8_t, kPieceSize / kCellSize * sizeof(uint64_t)>;

struct Header {
  uint64_t stamp;  // The start time of the last writer that used the value.
  uint64_t size;
  uint64_t seal;
};

// Returns the LMDB key of one record of a value. Record 0 is the Header, and the later records hold the data.
std::string RecordKey(const Key& key, uint64_t record);

// For each piece of the value that `extent` overlaps, calls visit(the piece's LMDB key, the overlapping range).
// `extent` must start at a multiple of kCellSize.
void ForEachPiece(const Key& key, Extent extent, const auto& visit) {
  for (uint64_t number = extent.offset / kPieceSize; number * kPieceSize < extent.end(); ++number) {
    visit(RecordKey(key, 1 + number), extent.Overlap({number * kPieceSize, kPieceSize}));
  }
}

// Returns a value's "seal", a hash of its key and size. The header stores the seal, which validates the size. The seal
// is also mixed into each cell's checksum, so that an intact cell that belongs to another value fails its check.
uint64_t SealOf(const Key& key, uint64_t size);

// Returns a checksum for each kCellSize bytes of `cells`. The bytes start at `offset` in the cached value, and must not
// cross a multiple of kPieceSize.
CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal);

}  // namespace tensormount::entry
