#pragma once

// How thoroughly a pack's chunks are verified when they are read.

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount::pack {

// The checks that a chunk must pass before it is served. Each level includes the levels before it.
enum class CheckLevel : uint8_t {
  kNone,
  // Checks the decoded bytes with XXH3, which detects accidental damage. That is enough for a local pack, since anyone
  // who can tamper with its chunks can also rewrite the hashes in its manifest.
  kDecodedXxh3,
  kStoredSha256,  // Also checks the stored bytes with SHA-256, before a decoder sees them.
  // Also uses SHA-256 on bytes that were decoded from a delta base, since the base may not have the hash
  // that it claims.
  kDecodedSha256,
};

// The check level for a local pack, when the user has not demanded a particular manifest hash.
inline CheckLevel CheckLevelIn(const Runtime& runtime) {
  if (!runtime.verify) return CheckLevel::kNone;
  return runtime.options.verify_sha256 ? CheckLevel::kStoredSha256 : CheckLevel::kDecodedXxh3;
}

inline Integrity IntegrityOf(CheckLevel level) {
  if (level == CheckLevel::kNone) return Integrity::kNone;
  return level == CheckLevel::kDecodedXxh3 ? Integrity::kXxh3 : Integrity::kSha256;
}

}  // namespace tensormount::pack
