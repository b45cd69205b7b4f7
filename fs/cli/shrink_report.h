#pragma once

// The outcome of `shrink`, as a table or as JSON.

#include "base/json.h"
#include "store/shrink.h"

namespace tensormount {

// What `shrink` has done, or would do, in all the stores that it has used.
struct ShrinkOutcome : store::ShrinkReport {
  store::Found found;               // What the search of the paths found, for the totals in the report.
  std::vector<Path> moved_folders;  // The folders that this run has moved into the store.
  std::vector<Path> relinked;       // Symlinks left by earlier releases that are now shrunk files.
  std::vector<store::Store> stores;
  uint64_t room_needed = 0;
  bool is_estimate = false;
};

void PrintTable(const ShrinkOutcome& outcome);
Json AsJson(const ShrinkOutcome& outcome);

}  // namespace tensormount
