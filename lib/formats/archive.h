#pragma once

#include <span>

#include "formats/format.h"
#include "source/zip.h"

namespace tensormount {

// A format that lives in a zip.
struct ArchiveFormat {
  bool (*recognise)(const SourcePtr& archive, std::span<const ZipMember> members);
  // Erases the members that it serves as tensors. The rest appear under files/.
  Model (*read)(const Input& input, std::vector<ZipMember>& members);
};

bool StartsLikeZip(const Probe& probe);

// Of the zips that are models, and of PyTorch's files in its older layout.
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
