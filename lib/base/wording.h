#pragma once

// The options and commands that an error message can suggest.

#include <string_view>

#include "base/error.h"

namespace tensormount {

// Each application spells these in its own way: kForceOption is "--force" on the command line. See Wording in error.h.
enum class Term {
  kShardsOption,
  kBasesOption,
  kModelOption,
  kCollectionOption,
  kForceOption,
  kKeepGoingOption,
  kExcludeOption,
  kShardSizeOption,
  kCompressionOption,
  kFloat32Option,
  kDequantizeOption,
  kLoraOption,
  kRenameOption,
  kStoreOption,
  kAssumeAllChunks,
  kAssumeAllRanks,
  kAssumeEdited,
  kAssumeOneSave,
  kAssumeRightBase,
  kAssumeUnchanging,
  kNoVerifyOption,
  kSalvageCommand,
  kRepackCommand,
  kRepairCommand,
  kStoreMountCommand,
  kStoreCheckCommand,
  kStorePruneCommand,
  kHelpCommand,
};

}  // namespace tensormount
