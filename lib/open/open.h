#pragma once

// Opens a SOURCE (what the user typed) as a model.

#include <string>

#include "open/opened.h"
#include "open/place.h"
#include "source/runtime.h"

namespace tensormount {

// Opens the model that `source` names: a file, any shard or index of a set, a folder that holds one model, or a pack.
OpenedPtr OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime);
OpenedPtr OpenModel(Place place, const OpenOptions& options, Runtime& runtime);

// The provenance of the pack as a whole, regardless of any model in it.
Provenance ProvenanceOf(const pack::Pack& pack);

// A folder of only `files`, named by their paths relative to `beside`. Files outside `beside` get their base names.
FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside);

}  // namespace tensormount
