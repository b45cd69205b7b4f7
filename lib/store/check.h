#pragma once

// `store check`: verifies every pack of a store, and repairs damage from parity.

#include "store/inventory.h"

namespace tensormount::store {

struct CheckedItem {
  Item item;
  std::vector<Damage> damage;
  std::vector<Damage> mended;      // The damage that this check repaired from the pack's parity.
  bool is_record_rebuilt = false;  // This check rebuilt the file's lost record of legacy symlinks.
};

struct CheckReport {
  std::vector<CheckedItem> checked;
  std::vector<Failure> failures;  // Shrunk files whose record is lost or damaged.
};

// Reads every stored file from the disk and compares it with its SHA-256, repairs the damage that parity can, and
// rebuilds any lost record of legacy symlinks. Throws if the store does not exist.
CheckReport CheckStore(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
