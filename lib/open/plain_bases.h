#pragma once

#include "pack/pack.h"

namespace tensormount {

// Looks for a pack's base among ordinary files: in the folders that it is given, in the user's Hub cache, in their
// stores and among Ollama's blobs. It downloads nothing.
pack::FindPlainBase PlainBaseFinder(Runtime& runtime);

// What a pack should record of the file `entry` of `folder`, but for its hashes. The user named it as `source`.
pack::Manifest::BaseFile DescribePlainBase(const std::string& source, const Folder& folder, const FolderEntry& entry);

}  // namespace tensormount
