#pragma once

// Reads the layout that torch.save wrote before PyTorch 1.6.

#include <map>

#include "formats/pytorch/pickle.h"

namespace tensormount::pytorch {

// The file has five pickles, and then the storages.
struct LegacyFile {
  explicit LegacyFile(const SourcePtr& file, uint64_t max_steps = pickle::Document::kStepsOfAMillionTensors);

  std::unique_ptr<pickle::Document> tree;
  std::map<std::string, SourcePtr, std::less<>> storages;
  std::optional<uint64_t> end;  // Where the data ends. Unset if a storage has an unknown type, and so an unknown size.
};

}  // namespace tensormount::pytorch
