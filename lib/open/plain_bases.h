#pragma once

// A pack may store differences from an ordinary, unpacked file, called a plain base. This finds and describes such
// files.

#include "pack/pack.h"

namespace tensormount {

// Returns a function that searches for an ordinary file that a pack stores differences from. The function looks in the
// folders that it is given, in the user's Hugging Face cache, in the user's stores and among Ollama's blobs. It
// downloads nothing.
pack::FindPlainBase PlainBaseFinder(Runtime& runtime);

// Builds the manifest entry that names an ordinary file, `entry` in `folder`, as a pack's delta base. The hashes are
// not filled in. `source` is the path or URL that the user typed for the base.
pack::Manifest::BaseFile DescribePlainBase(const std::string& source, const Folder& folder, const FolderEntry& entry);

}  // namespace tensormount
