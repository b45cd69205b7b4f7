#pragma once

#include "model/model.h"
#include "source/runtime.h"

// The names that loaders look for in a model's folder.
namespace tensormount {

// The file with the standard name that is preferred, if there is one. It may be an index that has a Successor.
std::optional<std::string> FindStandardModel(const Folder& folder);

// If none of an index's shards is there, but the same model is in one file or in other shards: that file, or the first.
std::optional<std::string> FindSuccessor(const FolderPtr& folder, const std::string& index, Runtime& runtime);

// Warns if transformers would take a single file beside the index that `model` was read from, and that differs.
void WarnOfRival(const FolderPtr& folder, const std::string& index, const Model& model, Runtime& runtime);

}  // namespace tensormount
