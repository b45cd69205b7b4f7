#pragma once

// Finds and describes plain bases. A plain base is an ordinary, unpacked file that serves as a pack's delta base.

#include "pack/pack.h"

namespace tensormount {

// Returns a function that finds a pack's delta base when the base is an ordinary, unpacked file. The function searches
// the folders passed to it, the user's Hugging Face cache, the user's stores and Ollama's blobs. It downloads nothing.
pack::FindPlainBase PlainBaseFinder(Runtime& runtime);

// Builds a pack's manifest entry for a delta base that is an ordinary, unpacked file. That file is `entry` in `folder`,
// and `source` is the path or URL that the user typed for it. The hashes are not filled in.
pack::Manifest::BaseFile DescribePlainBase(const std::string& source, const Folder& folder, const FolderEntry& entry);

}  // namespace tensormount
