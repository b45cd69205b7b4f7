#pragma once

// Opens the pack that holds one file of a store.

#include "pack/pack.h"

// A store's packs lie in one folder. Each holds one file, and is named by its SHA-256.
namespace tensormount::store {

inline std::string PackName(const Digest& sha256) { return Hex(sha256) + ".tmpack"; }

// Both functions throw unless the pack's manifest lists exactly one file, with this SHA-256.
pack::Pack OpenStoredPack(const Path& packs, const Digest& sha256, Runtime& runtime);
// Reads only the manifest, and does not open the pack's bases.
pack::Manifest ReadStoredManifest(const Path& packs, const Digest& sha256, Runtime& runtime);

}  // namespace tensormount::store
