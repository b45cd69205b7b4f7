#pragma once

// The outcome of `shrink`, as a table or as JSON.

#include "base/json.h"
#include "store/shrink.h"

namespace tensormount {

// What `shrink` has done, or would do, in all the stores that it has used.
struct ShrinkOutcome : store::ShrinkReport {
  store::Found found;               // The files found under the PATH arguments, for the report's totals.
  std::vector<Path> moved_folders;  // The folders that this run has moved into the store.
  // Earlier tensormount releases replaced each compressed file with a symlink. This run has converted these symlinks
  // to shrunk files.
  std::vector<Path> relinked;
  std::vector<store::Store> stores;
  uint64_t room_needed = 0;
  bool is_estimate = false;
};

void PrintTable(const ShrinkOutcome& outcome);
Json AsJson(const ShrinkOutcome& outcome);

}  // namespace tensormount
