#pragma once

// Parses the numbered file names of a shard set.

#include <cstdint>
#include <optional>
#include <string>

#include "source/folder.h"

namespace tensormount {

// A name like model-00001-of-00002.safetensors.
struct ShardName {
  static std::optional<ShardName> Parse(const std::string& name);

  // The name of another shard in the same set.
  std::string Sibling(uint64_t number) const;
  // Throws unless `folder` has the whole set, numbered from `first`.
  void RequireAllIn(const Folder& folder, uint64_t first) const;
  // The name without the shard numbers, such as model.safetensors.
  std::string whole() const { return stem + extension; }

  std::string stem;
  size_t digits = 0;  // The zero-padded width of the shard number.
  uint64_t count = 0;
  std::string count_text;
  std::string extension;
};

}  // namespace tensormount
