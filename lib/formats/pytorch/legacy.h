#pragma once

// Reads the layout that torch.save wrote before PyTorch 1.6.

#include <map>

#include "formats/pytorch/pickle.h"

namespace tensormount::pytorch {

// The file has five pickles and then the storages (raw tensor data). The fourth pickle is the saved object, `tree`.
struct LegacyFile {
  explicit LegacyFile(const SourcePtr& file, uint64_t max_steps = pickle::Document::kStepsOfAMillionTensors);

  std::unique_ptr<pickle::Document> tree;
  std::map<std::string, SourcePtr, std::less<>> storages;
  // The file offset after the last storage. Unset if a storage has an unknown type, since its size is then unknown.
  std::optional<uint64_t> end;
};

}  // namespace tensormount::pytorch
