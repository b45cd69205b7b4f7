#pragma once

// A pack may store only its differences from another model file, called its delta base. These helpers are for delta
// bases that are ordinary files, outside any pack.

#include "pack/format/manifest.h"
#include "source/source.h"

namespace tensormount::pack {

// Hashes a few windows spread across the file, to tell it from other files of the same size without reading all of it.
uint64_t SampleHashOf(const Source& file, const ReadOptions& options);

// Whether the manifest says where on the Hugging Face Hub to find `file`. The repository and revision must also be safe
// to use in a path and in a shell command.
bool IsOnHub(const Manifest::BaseFile& file);

// Returns the error for when `wanted`, a file that the pack `dependent` needs, is missing. `mismatched_file` names a
// file that is at the expected path but has other contents, or is empty.
Error MissingPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted,
                       const std::string& mismatched_file);
// Returns the error for when the pack `dependent` found its delta base at `file`, but data decoded from it
// fails a checksum.
Error ChangedPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted, const std::string& file);

}  // namespace tensormount::pack
