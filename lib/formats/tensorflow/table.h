#pragma once

// Reads LevelDB's table format, which the index of a TensorFlow checkpoint uses. We do not use LevelDB's own reader,
// because it fails assertions on bad input.

#include <map>

#include "source/source.h"

namespace tensormount::tensorflow {

bool EndsLikeTable(const Source& file);

// Returns the start of the content of a LevelDB table's first block. `head` is the start of the file. This works even
// for a Snappy-compressed block, because Snappy data begins with literal bytes. Returns an empty view if `head` cannot
// be the start of a block.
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
