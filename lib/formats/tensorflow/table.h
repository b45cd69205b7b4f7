#pragma once

#include <map>

#include "source/source.h"

// LevelDB's table, which a checkpoint's index is. LevelDB's own reader asserts on bad input.
namespace tensormount::tensorflow {

bool EndsLikeTable(const Source& file);

// Where each key's value is. Every block has passed its check.
std::map<std::string, Extent> ReadTable(const SourcePtr& file);

// A CRC-32C is stored scrambled, so that one of bytes that hold another is as good as any.
uint32_t UnmaskCrc(uint32_t masked);

}  // namespace tensormount::tensorflow
