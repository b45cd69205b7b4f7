#pragma once

// Reads the data files of PyTorch's distributed checkpoints.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::dcp {

// Reads one torch.save zip from a .distcp file. The zip holds one Python value, usually a tensor. The names of the
// resulting tensors and metadata start with `name`.
Model ReadRecord(const SourcePtr& record, const std::string& name, Runtime& runtime);

struct SavedBox {
  Tensor tensor;
  Shape start;
};
// Reads a safetensors file whose metadata gives each tensor's position in a larger tensor. Tensors that cannot be
// served are added to `skipped`.
std::vector<SavedBox> ReadSavedBoxes(const SourcePtr& file, std::vector<Skipped>& skipped);

}  // namespace tensormount::dcp
