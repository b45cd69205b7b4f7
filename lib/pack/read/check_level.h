#pragma once

// How thoroughly a pack's chunks are verified when they are read.

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount::pack {

// The checks that a chunk must pass before it is served. Each level includes the levels before it.
enum class CheckLevel : uint8_t {
  kNone,
  // Detects accidental damage. That is enough for a local pack, since anyone who can tamper with its chunks can also
  // rewrite its manifest.
  kDecodedXxh3,
  kStoredSha256,   // Also checks the stored bytes with SHA-256, before a decoder sees them.
  kDecodedSha256,  // Also checks bytes decoded from a base with SHA-256, since a base may lie about its hash.
};

// The check level for a local pack that is not pinned to a manifest hash.
inline CheckLevel CheckLevelIn(const Runtime& runtime) {
  if (!runtime.verify) return CheckLevel::kNone;
  return runtime.options.verify_sha256 ? CheckLevel::kStoredSha256 : CheckLevel::kDecodedXxh3;
}

inline Integrity IntegrityOf(CheckLevel level) {
  if (level == CheckLevel::kNone) return Integrity::kNone;
  return level == CheckLevel::kDecodedXxh3 ? Integrity::kXxh3 : Integrity::kSha256;
}

}  // namespace tensormount::pack
