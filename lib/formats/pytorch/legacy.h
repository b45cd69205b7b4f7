#pragma once

#include <map>

#include "formats/pytorch/pickle.h"

namespace tensormount::pytorch {

// What torch.save wrote before 1.6: five pickles, and then the storages.
struct LegacyFile {
  explicit LegacyFile(const SourcePtr& file, uint64_t most_steps = pickle::Document::kStepsOfAMillionTensors);

  std::unique_ptr<pickle::Document> tree;
  std::map<std::string, SourcePtr, std::less<>> storages;
  std::optional<uint64_t> end;  // None if a storage of unknown type hides it.
};

}  // namespace tensormount::pytorch
