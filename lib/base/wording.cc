#include "base/wording.h"

namespace tensormount {

std::string_view PlainWording(Term term) {
  // clang-format off
  switch (term) {
    case Term::kShardsOption: return "the shards option";
    case Term::kBasesOption: return "the bases option";
    case Term::kModelOption: return "the model option";
    case Term::kCollectionOption: return "the collection option";
    case Term::kForceOption: return "the force option";
    case Term::kKeepGoingOption: return "the option to keep going";
    case Term::kExcludeOption: return "the exclude option";
    case Term::kShardSizeOption: return "the shard size";
    case Term::kCompressionOption: return "the compression";
    case Term::kFloat32Option: return "float32";
    case Term::kDequantizeOption: return "the dequantize option";
    case Term::kLoraOption: return "the lora option";
    case Term::kRenameOption: return "the rename option";
    case Term::kStoreOption: return "the store option";
    case Term::kAssumeAllChunks: return "the option assume=all_chunks";
    case Term::kAssumeAllRanks: return "the option assume=all_ranks";
    case Term::kAssumeEdited: return "the option assume=edited";
    case Term::kAssumeOneSave: return "the option assume=one_save";
    case Term::kAssumeRightBase: return "the option assume=right_base";
    case Term::kAssumeUnchanging: return "the option assume=unchanging";
    case Term::kNoVerifyOption: return "the option verify=off";
    case Term::kSalvageCommand: return "extracting its files with the option to keep going";
    case Term::kRepackCommand: return "the pack can be the source of a new one";
    case Term::kRepairCommand: return "repairing the pack";
    case Term::kStoreMountCommand: return "mounting the store";
    case Term::kStoreCheckCommand: return "checking the store";
    case Term::kStorePruneCommand: return "pruning the store";
    case Term::kHelpCommand: return "the manual";
  }
  // clang-format on
  return "";
}

}  // namespace tensormount
