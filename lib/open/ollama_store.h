#pragma once

// Presents the models in Ollama's store as folders.

#include <map>

#include "source/folder.h"
#include "source/runtime.h"

// Ollama's store: manifests/HOST/NAMESPACE/MODEL/TAG, and the blobs that those name by hash. Newer versions have
// manifests-v2/ instead, where each is a symlink to a blob, which may be a list of manifests.
namespace tensormount::ollama {

// The folders where Ollama's store may be.
std::vector<FolderPtr> FindStores(Runtime& runtime);
bool IsStore(const Folder& folder);

// Maps each model's name, as `ollama list` prints it, to the path of its manifest.
std::map<std::string, std::string> ListModels(const Folder& store);

// A folder of the model's manifest and layers, in which the layers have descriptive names in place of hashes.
FolderPtr ModelFolder(const FolderPtr& store, const std::string& name, const std::string& manifest);

// Returns the folder of the model NAME[:TAG], or the whole store if `name` is empty.
FolderPtr Locate(const std::string& name, Runtime& runtime);

}  // namespace tensormount::ollama
