#pragma once

#include "store/walk.h"

namespace tensormount::store {

enum class Adoption { kKnown, kRelinked, kOfAnotherStore };

// For a link that `shrink` comes across. It notes where one has been moved to, so that `prune` knows of it, and points
// one at this store if that has been moved or copied. Throws if its file is in no store.
Adoption AdoptLink(const FoundLink& found, const Store& store, const Runtime& runtime, Job& job);

// What the file had that `found` stands for.
Origin OriginOf(const FoundLink& found, const Record& record);

[[noreturn]] void FailLost(const FoundLink& found);

}  // namespace tensormount::store
