#pragma once

// A pack may store only its differences from another model file, called its delta base. These helpers are for delta
// bases that are ordinary files, outside any pack.

#include "pack/format/manifest.h"
#include "source/source.h"

namespace tensormount::pack {

// Hashes a few windows spread across the file, to tell it from other files of the same size without reading all of it.
uint64_t SampleHashOf(const Source& file, const ReadOptions& options);

// Whether the manifest records a Hugging Face Hub repository and revision for `file`. Returns false if either name
// would be unsafe in a path or a shell command.
bool IsOnHub(const Manifest::BaseFile& file);

// Returns the error to throw when the pack `dependent` needs the file `wanted`, which is missing. If the expected path
// holds a different file, pass that file's name as `mismatched_file`. If not, pass an empty string.
Error MissingPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted,
                       const std::string& mismatched_file);
// Returns the error to throw when a delta base has changed since the pack `dependent` was written. `file` is where the
// base was found. The change shows up as a checksum failure in a chunk that was decoded with the base.
Error ChangedPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted, const std::string& file);

}  // namespace tensormount::pack
