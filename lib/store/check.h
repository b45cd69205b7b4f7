#pragma once

// `store check`: verifies every pack of a store, and repairs damage from parity.

#include "store/inventory.h"

namespace tensormount::store {

struct CheckedItem {
  Item item;
  std::vector<Damage> damage;
  std::vector<Damage> mended;      // The damage that this check repaired, using the pack's parity data.
  bool is_record_rebuilt = false;  // True if this check recreated the file's `LinkRecord`, which had been lost.
};

struct CheckReport {
  std::vector<CheckedItem> checked;
  std::vector<Failure> failures;  // Shrunk files whose metadata in the store is lost or damaged.
};

// Reads every stored file from the disk and checks its SHA-256. Repairs any damage that a pack's parity data can
// correct, and recreates any lost `LinkRecord`. Throws if the store does not exist.
CheckReport CheckStore(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
