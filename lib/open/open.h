#pragma once

// Opens a SOURCE (what the user typed) as a model.

#include <string>

#include "open/opened.h"
#include "open/place.h"
#include "source/runtime.h"

namespace tensormount {

// Opens the model that `source` names. `source` may be a model file, any shard or the index of a sharded model, a
// folder that holds one model, or a pack.
OpenedPtr OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime);
OpenedPtr OpenModel(Place place, const OpenOptions& options, Runtime& runtime);

// Describes the pack as a whole (its shards, checks and contents), without opening any model in it.
Provenance ProvenanceOf(const pack::Pack& pack);

// Returns a virtual folder that contains just `files`. Each file is named by its path relative to the folder `beside`,
// or by its last path component if it is outside `beside`.
FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside);

}  // namespace tensormount
