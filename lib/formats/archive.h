#pragma once

// The interface for model formats that are stored in a zip.

#include <span>

#include "formats/format.h"
#include "source/zip.h"

namespace tensormount {

// A format that lives in a zip.
struct ArchiveFormat {
  bool (*recognise)(const SourcePtr& archive, std::span<const ZipMember> members);
  // Removes from `members` those that it serves as tensors. The rest appear under files/.
  Model (*read)(const Input& input, std::vector<ZipMember>& members);
};

bool StartsLikeZip(const Probe& probe);

// The usual names of zip-based models, and of PyTorch files in the legacy layout.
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
