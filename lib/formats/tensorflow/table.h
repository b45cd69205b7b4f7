#pragma once

// Reads LevelDB's table format, which the index of a TensorFlow checkpoint uses. We do not use LevelDB's own reader,
// because it fails assertions on bad input.

#include <map>

#include "source/source.h"

namespace tensormount::tensorflow {

bool EndsLikeTable(const Source& file);

// Given the first bytes of a table file, returns the first uncompressed bytes of its first block, even if the block is
// compressed with Snappy. Returns an empty view if `head` cannot be the start of a block.
std::string_view StartOfFirstBlock(std::string_view head);

struct Table {
  SourcePtr bytes;                       // The table's blocks, checked and decompressed.
  std::map<std::string, Extent> values;  // The extent of each key's value in `bytes`.
};

Table ReadTable(const SourcePtr& file);

// Undoes the rotation and offset that LevelDB applies to a stored CRC. LevelDB does this because a CRC is a weak check
// of data that itself contains CRCs.
uint32_t UnmaskCrc(uint32_t masked);

}  // namespace tensormount::tensorflow
