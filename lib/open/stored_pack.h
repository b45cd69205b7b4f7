#pragma once

// Opens the pack that holds one file of a store.

#include "pack/pack.h"

// A store's packs are all in one folder. Each pack holds one file, and is named after the SHA-256 of that file.
namespace tensormount::store {

inline std::string PackName(const Digest& sha256) { return Hex(sha256) + ".tmpack"; }

// OpenStoredPack and ReadStoredManifest throw unless the pack's manifest lists exactly one file, with this SHA-256.
pack::Pack OpenStoredPack(const Path& packs, const Digest& sha256, Runtime& runtime);
// Reads only the pack's manifest, without opening the packs that this pack depends on.
pack::Manifest ReadStoredManifest(const Path& packs, const Digest& sha256, Runtime& runtime);

}  // namespace tensormount::store
