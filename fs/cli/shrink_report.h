#pragma once

#include "base/json.h"
#include "store/shrink.h"

namespace tensormount {

// What `shrink` has done, or would do, in all the stores that it has used.
struct ShrinkOutcome : store::ShrinkReport {
  store::Found found;          // For its totals.
  std::vector<Path> taken_in;  // The folders that it has mounted for the first time.
  std::vector<Path> relinked;  // The links that have become files.
  std::vector<store::Store> stores;
  uint64_t room_needed = 0;
  bool is_estimate = false;
};

void PrintTable(const ShrinkOutcome& outcome);
Json AsJson(const ShrinkOutcome& outcome);

}  // namespace tensormount
