#pragma once

// The layout of one cached value in LMDB records. docs/cache.md describes it.

#include <array>
#include <string>

#include "cache/key.h"

namespace tensormount::entry {

// A cached value is split into pieces of this size, and each piece is one LMDB record. LMDB needs contiguous pages for
// a record, so a uniform, modest size limits fragmentation.
inline constexpr uint64_t kPieceSize = 256 * kKiB;
// A cached value has a separate checksum for each "cell" of this size. A small read then needs to copy and check only
// the cells that it overlaps.
inline constexpr uint64_t kCellSize = 16 * kKiB;
inline constexpr uint64_t kLargestValue = 256 * kMiB;
inline constexpr size_t kRecordKeySize = sizeof(Key) + 2;

// The checksums at the start of one LMDB record. There is one for each kCellSize bytes of the data that follows.
using CellSums = std::array<uint8_t, kPieceSize / kCellSize * sizeof(uint64_t)>;

struct Header {
  uint64_t stamp;  // The start time of the last writer that used the value.
  uint64_t size;
  uint64_t seal;
};

// Returns the LMDB key of one record of a value. Record 0 is the Header, and the later records hold the data.
std::string RecordKey(const Key& key, uint64_t record);

// A value is stored as one LMDB record for every kPieceSize bytes. For each record that overlaps `extent`, calls
// visit(record_key, overlap). `extent` must start at a multiple of kCellSize.
void ForEachPiece(const Key& key, Extent extent, const auto& visit) {
  for (uint64_t number = extent.offset / kPieceSize; number * kPieceSize < extent.end(); ++number) {
    visit(RecordKey(key, 1 + number), extent.Overlap({number * kPieceSize, kPieceSize}));
  }
}

// Returns a value's "seal", a hash of its key and size. The header stores the seal, so a corrupt size is detected. The
// seal is also mixed into the checksums of the value's data. Data from another value therefore fails its check, even if
// that data is intact.
uint64_t SealOf(const Key& key, uint64_t size);

// Returns a checksum for each kCellSize bytes of `cells`. `offset` is the position of `cells` in the cached value. The
// range must lie within one LMDB record, so it must not cross a multiple of kPieceSize.
CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal);

}  // namespace tensormount::entry
