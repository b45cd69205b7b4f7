#pragma once

// The file names that loaders look for in a model's folder.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Maps model.safetensors.index.json to model.safetensors. Returns nullopt if `index` is not named like an index.
std::optional<std::string> SingleFileOf(const std::string& index);

bool IsStandardName(std::string_view name);

// Returns the folder's file with a standard name such as model.safetensors, if there is one. If there are several,
// returns the first in kStandardNames. The result may be an index whose shards are gone: see FindSuccessor.
std::optional<std::string> FindStandardModel(const Folder& folder);

// A shard index is stale if all its shards are gone. Returns the file that replaced the stale `index`: either the same
// model saved as a single file, or the first of a new set of shards. Returns nullopt if `index` is not stale, or if
// nothing replaced it.
std::optional<std::string> FindSuccessor(const FolderPtr& folder, const std::string& index, Runtime& runtime);

// If `name` is a shard index whose shards are all gone, warns and returns the replacement that FindSuccessor finds.
// Returns `name` itself in every other case.
std::string ResolveStaleIndex(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// TensorFlow records its latest checkpoint in a text file named "checkpoint". Returns the .index file of that latest
// checkpoint, or nullopt if the folder has no such text file. Throws if the .index file is missing.
std::optional<std::string> FindLatestBundle(const Folder& folder);

}  // namespace tensormount
