#pragma once

#include "store/inventory.h"

namespace tensormount::store {

struct CheckedItem {
  Item item;
  std::vector<Damage> damage;
  bool is_record_rebuilt = false;  // Just now.
};

// Reads every file from the disk against its SHA-256, and makes any lost record again. Throws if there is no store.
std::vector<CheckedItem> CheckStore(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
