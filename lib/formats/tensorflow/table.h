#pragma once

#include <map>

#include "source/source.h"

// LevelDB's table, which a checkpoint's index is. LevelDB's own reader asserts on bad input.
namespace tensormount::tensorflow {

bool EndsLikeTable(const Source& file);

// The first bytes of the first block, compressed or not, from those of the file. Empty if they are no block's.
std::string_view StartOfFirstBlock(std::string_view head);

struct Table {
  SourcePtr bytes;                       // Its blocks, which have passed their checks, decompressed.
  std::map<std::string, Extent> values;  // Where each key's value is in those.
};

Table ReadTable(const SourcePtr& file);

// A CRC-32C is stored scrambled, so that one of bytes that hold another is as good as any.
uint32_t UnmaskCrc(uint32_t masked);

}  // namespace tensormount::tensorflow
