#pragma once

// Reads LevelDB's table format, which a checkpoint's index uses. LevelDB's own reader asserts on bad input.

#include <map>

#include "source/source.h"

namespace tensormount::tensorflow {

bool EndsLikeTable(const Source& file);

// Given the file's first bytes, returns the first bytes of its first block, looking through Snappy compression. Returns
// nothing if they cannot start a block.
std::string_view StartOfFirstBlock(std::string_view head);

struct Table {
  SourcePtr bytes;                       // The table's blocks, checked and decompressed.
  std::map<std::string, Extent> values;  // The extent of each key's value in `bytes`.
};

Table ReadTable(const SourcePtr& file);

// LevelDB stores CRCs masked, because the CRC of data that contains its own CRC is weak.
uint32_t UnmaskCrc(uint32_t masked);

}  // namespace tensormount::tensorflow
