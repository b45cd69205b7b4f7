#pragma once

#include "store/inventory.h"

namespace tensormount::store {

struct CheckedItem {
  Item item;
  std::vector<Damage> damage;
  std::vector<Damage> mended;      // From its parity, just now.
  bool is_record_rebuilt = false;  // Just now.
};

struct CheckReport {
  std::vector<CheckedItem> checked;
  std::vector<Failure> failures;  // Shrunk files whose record is lost or damaged.
};

// Reads every file from the disk against its SHA-256, mends what parity can, and makes any lost record of links again.
// Throws if there is no store.
CheckReport CheckStore(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
