#pragma once

#include "model/model.h"
#include "source/runtime.h"

// What the files of PyTorch's distributed checkpoints hold.
namespace tensormount::dcp {

// A range that torch.save wrote: a bare tensor, or any value. Its tensors and scalars are named under `name`.
Model ReadRecord(const SourcePtr& record, const std::string& name, Runtime& runtime);

struct SavedBox {
  Tensor tensor;
  Shape start;
};
// A safetensors file whose metadata says where each tensor lies in a larger one. What it cannot serve goes to
// `skipped`.
std::vector<SavedBox> ReadSavedBoxes(const SourcePtr& file, std::vector<Skipped>& skipped);

}  // namespace tensormount::dcp
