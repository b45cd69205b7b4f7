#pragma once

#include "model/model.h"
#include "source/runtime.h"

// The names that loaders look for in a model's folder.
namespace tensormount {

// model.safetensors, of model.safetensors.index.json.
std::optional<std::string> SingleFileOf(const std::string& index);

bool IsStandardName(std::string_view name);

// The file with the standard name that is preferred, if there is one. It may be an index that has a Successor.
std::optional<std::string> FindStandardModel(const Folder& folder);

// If none of an index's shards is there, but the same model is in one file or in other shards: that file, or the first.
std::optional<std::string> FindSuccessor(const FolderPtr& folder, const std::string& index, Runtime& runtime);

// That, with a warning, or else `name`.
std::string OrSuccessor(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// The index of the checkpoint that TensorFlow's note in the folder calls the latest, if there is such a note. Throws if
// that is missing.
std::optional<std::string> FindLatestBundle(const Folder& folder);

}  // namespace tensormount
