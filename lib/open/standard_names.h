#pragma once

// The file names that loaders look for in a model's folder.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Maps model.safetensors.index.json to model.safetensors. Returns nullopt if `index` is not named like an index.
std::optional<std::string> SingleFileOf(const std::string& index);

bool IsStandardName(std::string_view name);

// The most preferred file with a standard name, if there is one. It may be a stale index: see FindSuccessor.
std::optional<std::string> FindStandardModel(const Folder& folder);

// An index is stale if none of its shards exists. Its successor is the same model saved as a single file, or the first
// file of a new set of shards. Returns nullopt if `index` is not stale or has no successor.
std::optional<std::string> FindSuccessor(const FolderPtr& folder, const std::string& index, Runtime& runtime);

// Returns the successor of `name`, with a warning, or `name` itself if it has none.
std::string ResolveStaleIndex(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// The .index file that TensorFlow's "checkpoint" file names as the latest, or nullopt if the folder has no such
// "checkpoint" file. Throws if the named index is missing.
std::optional<std::string> FindLatestBundle(const Folder& folder);

}  // namespace tensormount
