#pragma once

// How thoroughly a pack's chunks are verified when they are read.

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount::pack {

// The checks that a chunk must pass before it is served. Each level includes the levels before it.
enum class CheckLevel : uint8_t {
  kNone,
  // Checks the decoded bytes with XXH3, which detects accidental damage but not tampering. For a local pack, SHA-256
  // would not stop tampering either: an attacker who can change a chunk can also change its hash in the manifest.
  kDecodedXxh3,
  kStoredSha256,  // Also checks the stored bytes with SHA-256, before a decoder sees them.
  // Also checks a chunk with SHA-256 after decoding, if the chunk may have been rebuilt with data from another file (a
  // delta base). That file could be forged, so its own checksums are not trusted.
  kDecodedSha256,
};

// Returns the check level that the options ask for. A pack may still need a stricter level, for example if it is
// remote. PackWithBases::ChooseCheckLevel decides that.
inline CheckLevel CheckLevelIn(const Runtime& runtime) {
  if (!runtime.verify) return CheckLevel::kNone;
  return runtime.options.verify_sha256 ? CheckLevel::kStoredSha256 : CheckLevel::kDecodedXxh3;
}

inline Integrity IntegrityOf(CheckLevel level) {
  if (level == CheckLevel::kNone) return Integrity::kNone;
  return level == CheckLevel::kDecodedXxh3 ? Integrity::kXxh3 : Integrity::kSha256;
}

}  // namespace tensormount::pack
