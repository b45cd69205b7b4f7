#pragma once

// Lists the members of an HDF5 group.

#include "formats/hdf5/object.h"

namespace tensormount::hdf5 {

struct Link {
  enum class Kind { kHard, kSoft, kExternal };

  std::string name;
  Kind kind = Kind::kHard;
  uint64_t address = 0;  // For a hard link: the address of the target object.
};

// Returns the links sorted by name, however the group stores them.
std::vector<Link> ReadLinks(File& file, const Object& group);

}  // namespace tensormount::hdf5
