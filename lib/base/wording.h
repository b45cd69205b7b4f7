#pragma once

#include <string_view>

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
  kRenameOption,
  kStoreOption,
  kSalvageCommand,
  kRepackCommand,
  kRepairCommand,
  kStoreMountCommand,
  kStoreCheckCommand,
  kStorePruneCommand,
  kHelpCommand,
};

using Wording = std::string_view (*)(Term);

// For an application that has no words of its own.
std::string_view PlainWording(Term term);

}  // namespace tensormount
