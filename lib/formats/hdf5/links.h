#pragma once

#include "formats/hdf5/object.h"

namespace tensormount::hdf5 {

struct Link {
  enum class Kind { kHard, kSoft, kExternal };

  std::string name;
  Kind kind = Kind::kHard;
  uint64_t address = 0;  // Of a hard link's object.
};

// In the order of their names, however the group stores them.
std::vector<Link> ReadLinks(File& file, const Object& group);

}  // namespace tensormount::hdf5
