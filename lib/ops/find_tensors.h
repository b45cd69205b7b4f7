#pragma once

// Locates the tensors in files that are about to be packed.

#include "pack/write/units.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Opens the files among `entries`. A second name for the same file is recorded as a link to the first.
std::vector<pack::FileToPack> OpenAll(const Folder& folder, std::vector<FolderEntry> entries);

// Parses `files` as models. For each file, records the byte ranges of its headers, and the byte range and type of each
// tensor. `source` names the files' folder in messages.
void FindTensors(const std::string& source, std::vector<pack::FileToPack>& files, const Runtime& runtime);

// Like FindTensors, but parses one file without the other files in its folder. Returns false if the file is not
// a model, or is compressed. Throws if it is a model that does not open. The error is kAbsent if the model
// needs another file.
bool FindOwnTensors(pack::FileToPack& file, const Runtime& runtime);

// Finds the tensors that an ONNX model in `folder` keeps in the external data file `name`. Returns false if there are
// none.
bool FindExternalTensors(pack::FileToPack& file, const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
