#pragma once

// The options and commands that an error's remedy can name.

#include <string_view>

#include "base/error.h"

namespace tensormount {

// Only the application knows how its users spell each of these: see Wording in error.h.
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
