#pragma once

// Presents the models in Ollama's store as folders.

#include <map>

#include "source/folder.h"
#include "source/runtime.h"

// Ollama's store has a manifest for each model at manifests/HOST/NAMESPACE/MODEL/TAG. A manifest refers to blobs by
// hash. Newer versions of Ollama use manifests-v2/ instead. There each entry is a symlink to a blob, and that blob may
// be a list of several manifests.
namespace tensormount::ollama {

// The folders where Ollama's store may be.
std::vector<FolderPtr> FindStores(Runtime& runtime);
bool IsStore(const Folder& folder);

// Maps each model's name, as `ollama list` prints it, to the path of its manifest.
std::map<std::string, std::string> ListModels(const Folder& store);

// Returns a virtual folder with the model's manifest and layers. The layers have descriptive file names instead of
// hashes.
FolderPtr ModelFolder(const FolderPtr& store, const std::string& name, const std::string& manifest);

// Returns the folder of the model NAME[:TAG], or the whole store if `name` is empty.
FolderPtr Locate(const std::string& name, Runtime& runtime);

}  // namespace tensormount::ollama
