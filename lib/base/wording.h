#pragma once

#include <string_view>

#include "base/error.h"

namespace tensormount {

// What a remedy may tell the user to reach for. Only the application knows how its users spell these.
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
