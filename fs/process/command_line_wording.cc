#include "process/command_line_wording.h"

namespace tensormount {

std::string_view CommandLineWording(Term term) {
  // clang-format off
  switch (term) {
    case Term::kShardsOption: return "-o shards=DIR";
    case Term::kBasesOption: return "-o bases=";
    case Term::kModelOption: return "-o model=NAME";
    case Term::kCollectionOption: return "-o collection";
    case Term::kForceOption: return "--force";
    case Term::kKeepGoingOption: return "--keep-going";
    case Term::kExcludeOption: return "--exclude";
    case Term::kShardSizeOption: return "--shard-size";
    case Term::kCompressionOption: return "--compression";
    case Term::kFloat32Option: return "--dtype f32";
    case Term::kDequantizeOption: return "-o dequantize";
    case Term::kLoraOption: return "-o lora=";
    case Term::kRenameOption: return "-o rename=OLD:NEW";
    case Term::kStoreOption: return "--store";
    case Term::kAssumeAllChunks: return "-o assume=all_chunks";
    case Term::kAssumeAllRanks: return "-o assume=all_ranks";
    case Term::kAssumeEdited: return "-o assume=edited";
    case Term::kAssumeOneSave: return "-o assume=one_save";
    case Term::kAssumeRightBase: return "-o assume=right_base";
    case Term::kAssumeUnchanging: return "-o assume=unchanging";
    case Term::kNoVerifyOption: return "-o verify=off";
    case Term::kSalvageCommand: return "`tensormount extract PACK files DEST --keep-going`";
    case Term::kRepackCommand: return "`tensormount pack OLD NEW`";
    case Term::kRepairCommand: return "`tensormount repair`";
    case Term::kStoreMountCommand: return "`tensormount store mount`";
    case Term::kStoreCheckCommand: return "`tensormount store check`";
    case Term::kStorePruneCommand: return "`tensormount store prune`";
    case Term::kHelpCommand: return "`tensormount --help`";
  }
  // clang-format on
  return "";
}

}  // namespace tensormount
