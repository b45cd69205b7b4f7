#pragma once

#include "pack/write/units.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Those of `entries` that are files. Another name for an earlier one is a link to that.
std::vector<pack::FileToPack> OpenAll(const Folder& folder, std::vector<FolderEntry> entries);

// Runs the ordinary readers over the files, to learn which bytes are elements of which type, and which are headers.
// `source` is what messages call their folder.
void FindTensors(const std::string& source, std::vector<pack::FileToPack>& files, const Runtime& runtime);

// The same for a file with none of its siblings. False if it is no model, or a compressed one. Throws if it is one that
// does not open, with kAbsent if that is for want of them.
bool FindOwnTensors(pack::FileToPack& file, const Runtime& runtime);

// For the file `name` of `folder`, which is no model by itself. False unless an ONNX model there keeps tensors in it.
bool FindExternalTensors(pack::FileToPack& file, const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
