#pragma once

#include <string>

#include "open/opened.h"
#include "open/place.h"
#include "source/runtime.h"

namespace tensormount {

// What the user typed, as a model: a file, any shard or index of a set, a folder that holds one model, or a pack.
OpenedPtr OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime);
OpenedPtr OpenModel(Place place, const OpenOptions& options, Runtime& runtime);

// Of the pack's files as a whole.
Provenance ProvenanceOf(const pack::Pack& pack);

// Just `files`, under the names they have in `beside`. Those from another folder get their own last name.
FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside);

}  // namespace tensormount
