#pragma once

#include <span>
#include <string>

#include "base/error.h"

// The one answer to "is this whole?".
namespace tensormount {

// Something in the source that is not served.
struct Skipped {
  // The gravest first.
  enum class Kind {
    kLost,       // To damage.
    kWeight,     // Sound, but in a form that we do not read. It is, or may be, one of the model's weights.
    kStrings,    // An array of text.
    kOtherData,  // Certainly no weight, like a random generator's state.
    kStray,      // No part of the model, like a stale copy of a tensor that another shard holds.
  };

  // All but the first may hold tensors of any name.
  enum class Scope { kTensor, kFile, kOtherRanks };

  std::string name;
  std::string reason;
  Kind kind = Kind::kWeight;
  Scope scope = Scope::kTensor;
};

// What a piece of work needs, for its result to be right. Each takes in the one before.
enum class Need { kWhateverIsThere, kNothingLost, kEveryWeight, kEveryTensor, kAllData };

bool Breaks(const Skipped& skipped, Need need);
// The gravest of those that break `need`, or null.
const Skipped* FindShortfall(std::span<const Skipped> skipped, Need need);
// Throws if there is one: kCorrupt if it is lost. `file` is what they are missing from.
void Require(Need need, std::span<const Skipped> skipped, std::string_view file);

}  // namespace tensormount
