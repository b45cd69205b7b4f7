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
  bool is_fixed = true;  // If not, names may come and go, and times and modes change. A file's bytes never do.
};

}  // namespace tensormount
