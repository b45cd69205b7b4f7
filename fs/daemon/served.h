#pragma once

#include "source/runtime.h"
#include "tree/node.h"

namespace tensormount {

// What a mount shows.
struct Served {
  RuntimePtr runtime;
  DirectoryPtr root;
  Attributes attributes;
  uint64_t total_bytes = 0;
  uint64_t file_count = 0;
};

}  // namespace tensormount
