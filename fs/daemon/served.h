#pragma once

// The tree that a read-only mount serves, with its attributes and totals.

#include "source/runtime.h"
#include "tree/node.h"

namespace tensormount {

struct Served {
  RuntimePtr runtime;
  DirectoryPtr root;
  Attributes attributes;
  uint64_t total_bytes = 0;
  uint64_t file_count = 0;
  // Whether the tree never changes. If false, entries may appear and disappear, and their times and modes may change.
  // Even then, a file's content never changes.
  bool is_fixed = true;
};

}  // namespace tensormount
