#pragma once

// Records what a reader had to skip, and decides whether the model is complete enough for an operation.

#include <span>
#include <string>

#include "base/error.h"

namespace tensormount {

// Something in a model's files that is not served as a tensor.
struct Skipped {
  // Ordered from most to least serious.
  enum class Kind {
    kLost,       // Unreadable because of damage.
    kWeight,     // Intact, but in an unsupported form. It is, or may be, one of the model's weights.
    kStrings,    // An array of text.
    kOtherData,  // Certainly not a weight, such as a random generator's state.
    kStray,      // Not part of the model, such as a stale copy of a tensor that another shard holds.
  };

  // What was skipped: one tensor, a whole file, or the other ranks of a distributed checkpoint. In the last two cases,
  // tensors of any name may be missing.
  enum class Scope { kTensor, kFile, kOtherRanks };

  std::string name;
  std::string reason;
  Kind kind = Kind::kWeight;
  Scope scope = Scope::kTensor;
};

// How complete a model must be for an operation to give a correct result. Each level includes the previous ones.
enum class Need { kWhateverIsThere, kNothingLost, kEveryWeight, kEveryTensor, kAllData };

bool Violates(const Skipped& skipped, Need need);
// Returns the most serious entry of `skipped` that `need` does not allow, or null.
const Skipped* FindWorstSkipped(std::span<const Skipped> skipped, Need need);
// Throws if the model is not complete enough for `need`, judging by the list of `skipped` data. The error names `file`.
// The error is kCorrupt if data was lost to damage, and kUnsupported if data was skipped for any other reason.
void Require(Need need, std::span<const Skipped> skipped, std::string_view file);

}  // namespace tensormount
