#pragma once

// Bases that are ordinary files, outside any pack.

#include "pack/format/manifest.h"
#include "source/source.h"

namespace tensormount::pack {

// Hashes a few windows spread across the file, to tell it from other files of the same size without reading all of it.
uint64_t SampleHashOf(const Source& file, const ReadOptions& options);

// Whether the record names a Hugging Face Hub repository and revision that are safe to use in a path and a shell
// command.
bool IsOnHub(const Manifest::BaseFile& file);

// The error for a missing base of the pack `dependent`. `mismatched_file` is a file at the expected path whose contents
// differ, or empty.
Error MissingPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted,
                       const std::string& mismatched_file);
// The error for a base that was found at `file`, but whose data fails a check.
Error ChangedPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted, const std::string& file);

}  // namespace tensormount::pack
