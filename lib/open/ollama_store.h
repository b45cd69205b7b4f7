#pragma once

#include <map>

#include "source/folder.h"
#include "source/runtime.h"

// Ollama's store: manifests/HOST/NAMESPACE/MODEL/TAG, and the blobs that those name by hash. Newer versions have
// manifests-v2/ instead, where each is a symlink to a blob, which may be a list of manifests.
namespace tensormount::ollama {

// Where it may be.
std::vector<FolderPtr> FindStores(Runtime& runtime);
bool IsStore(const Folder& folder);

// Where each manifest is, by the name that `ollama list` gives.
std::map<std::string, std::string> ListModels(const Folder& store);

// A model's layers under names that say what they are, with its manifest.
FolderPtr ModelFolder(const FolderPtr& store, const std::string& name, const std::string& manifest);

// For NAME[:TAG], that model's folder, and for nothing the whole store.
FolderPtr Locate(const std::string& name, Runtime& runtime);

}  // namespace tensormount::ollama
