#pragma once

#include "pack/pack.h"

// A store's packs lie in one folder. Each holds one file, and is named by its SHA-256.
namespace tensormount::store {

inline std::string PackName(const Digest& sha256) { return Hex(sha256) + ".tmpack"; }

// These throw unless the pack says that it holds that very file, and nothing else.
pack::Pack OpenStoredPack(const Path& packs, const Digest& sha256, Runtime& runtime);
// Without its bases.
pack::Manifest ReadStoredManifest(const Path& packs, const Digest& sha256, Runtime& runtime);

}  // namespace tensormount::store
