#pragma once

// Detects a folder whose single-file model and sharded model disagree.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Given a folder with both model.safetensors and its index, transformers loads the file and other loaders the shards.
// So the folder is one model only where the two agree. `model` was read from `index`. This throws kAmbiguous if the
// single file has other tensors, and makes reads of `model` throw that wherever it has other bytes.
void CompareWithSingleFile(const FolderPtr& folder, const std::string& index, Model& model, Runtime& runtime);

}  // namespace tensormount
