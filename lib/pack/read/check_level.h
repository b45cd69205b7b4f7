#pragma once

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount::pack {

// What a chunk must pass before it is served. Each includes those before it.
enum class CheckLevel : uint8_t {
  kNone,
  kDecodedXxh3,    // Finds damage. Whoever can alter a local pack on purpose can alter its manifest too.
  kStoredSha256,   // Before a decoder sees the bytes.
  kDecodedSha256,  // Wherever a base was used, since a base only claims its hash.
};

// For a local pack that is not pinned.
inline CheckLevel CheckLevelIn(const Runtime& runtime) {
  if (!runtime.verify) return CheckLevel::kNone;
  return runtime.options.verify_sha256 ? CheckLevel::kStoredSha256 : CheckLevel::kDecodedXxh3;
}

inline Integrity IntegrityOf(CheckLevel level) {
  if (level == CheckLevel::kNone) return Integrity::kNone;
  return level == CheckLevel::kDecodedXxh3 ? Integrity::kXxh3 : Integrity::kSha256;
}

}  // namespace tensormount::pack
