#pragma once

// The interface for model formats that are stored in a zip.

#include <span>

#include "formats/format.h"
#include "source/zip.h"

namespace tensormount {

struct ArchiveFormat {
  bool (*recognise)(const SourcePtr& archive, std::span<const ZipMember> members);
  // Reads the model, and removes from `members` the zip members that became tensors. The remaining members appear in
  // the mount's files/ directory.
  Model (*read)(const Input& input, std::vector<ZipMember>& members);
};

bool StartsLikeZip(const Probe& probe);

// The usual file names of zip-based models. PyTorch files from before 1.6 are not zips, but have the same names.
inline constexpr UsualName kZipNames[] = {{"training_args.bin", Rank::kSideFile, false},
                                          {"optimizer.pt", Rank::kSideFile},
                                          {"scheduler.pt", Rank::kSideFile},
                                          {"scaler.pt", Rank::kSideFile},
                                          {"rng_state*.pth", Rank::kSideFile},
                                          {"*.pt"},
                                          {"*.pth"},
                                          {"*.ckpt"},
                                          {"*.pt2"},
                                          {"*.sdz"},
                                          {"*.pth.tar", Rank::kModel, false},
                                          {"*model.bin", Rank::kModel, false},
                                          {"*model*.npz"},
                                          {"*weights*.npz"},
                                          {"*.npz", Rank::kData}};

}  // namespace tensormount
