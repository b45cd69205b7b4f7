#pragma once

// Finds and describes plain bases: ordinary files that a pack depends on.

#include "pack/pack.h"

namespace tensormount {

// Looks for a pack's base among ordinary files: in the folders that it is given, in the user's Hub cache, in their
// stores and among Ollama's blobs. It downloads nothing.
pack::FindPlainBase PlainBaseFinder(Runtime& runtime);

// The manifest record, without hashes, for using the file `entry` of `folder` as a plain base. `source` is the base as
// the user typed it.
pack::Manifest::BaseFile DescribePlainBase(const std::string& source, const Folder& folder, const FolderEntry& entry);

}  // namespace tensormount
