#pragma once

#include "pack/format/manifest.h"
#include "source/source.h"

// Bases that are ordinary files, outside any pack.
namespace tensormount::pack {

// The hash of a few windows from across the file, which tells it from others of its size without reading it all.
uint64_t SampleHashOf(const Source& file, const ReadOptions& options);

// Whether the record names a file on the Hub, in words that are safe in a path and in a shell command.
bool IsOnHub(const Manifest::BaseFile& file);

// `dependent` is the pack that needs it. `namesake` is a file that is in its place but differs, or empty.
Error MissingPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted, const std::string& namesake);

}  // namespace tensormount::pack
