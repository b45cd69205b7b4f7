#pragma once

// Records what a reader had to skip, and decides whether the model is complete enough for an operation.

#include <span>
#include <string>

#include "base/error.h"

namespace tensormount {

// Something in the source that is not served as a tensor.
struct Skipped {
  // Ordered from most to least serious.
  enum class Kind {
    kLost,       // Unreadable because of damage.
    kWeight,     // Intact, but in an unsupported form. It is, or may be, one of the model's weights.
    kStrings,    // An array of text.
    kOtherData,  // Certainly not a weight, such as a random generator's state.
    kStray,      // No part of the model, like a stale copy of a tensor that another shard holds.
  };

  // How much was skipped. A skipped file or rank may have held tensors of any name.
  enum class Scope { kTensor, kFile, kOtherRanks };

  std::string name;
  std::string reason;
  Kind kind = Kind::kWeight;
  Scope scope = Scope::kTensor;
};

// How complete a model must be for an operation to give a correct result. Each level includes the previous ones.
enum class Need { kWhateverIsThere, kNothingLost, kEveryWeight, kEveryTensor, kAllData };

bool Violates(const Skipped& skipped, Need need);
// Returns the most serious skipped item that violates `need`, or null.
const Skipped* FindWorstSkipped(std::span<const Skipped> skipped, Need need);
// Throws if a skipped item violates `need`: kCorrupt if the item was lost to damage, and otherwise kUnsupported. The
// error names `file`.
void Require(Need need, std::span<const Skipped> skipped, std::string_view file);

}  // namespace tensormount
