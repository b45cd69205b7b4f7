#pragma once

// Detects a folder whose single-file model and sharded model disagree.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// A folder may have both model.safetensors and model.safetensors.index.json. transformers then loads the single file,
// while other loaders load the shards, so the two must agree. `model` was read from `index`. Throws kAmbiguous if the
// single file's tensors have different names, types or shapes. Data is compared lazily: a later read of `model` throws
// the same error if the single file has different bytes there.
void CompareWithSingleFile(const FolderPtr& folder, const std::string& index, Model& model, Runtime& runtime);

}  // namespace tensormount
