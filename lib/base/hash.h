#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/handle.h"

struct evp_md_ctx_st;

namespace tensormount {

using Digest = std::array<uint8_t, 32>;

// SHA-256, or SHA-1 for the formats that have it, told by the digest's length.
template <size_t kBytes>
class Sha {
 public:
  using Result = std::array<uint8_t, kBytes>;

  Sha();
  Sha& Add(ByteSpan bytes);
  Result Finish();

  static Result Of(ByteSpan bytes) { return Sha().Add(bytes).Finish(); }

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};
using Sha256 = Sha<32>;
using Sha1 = Sha<20>;

// The SHA-256 of the SHA-256s of each 32 KiB, which do not depend on each other and so can be taken side by side.
Digest LeafHash(ByteSpan bytes);

Digest HmacSha256(ByteSpan key, ByteSpan bytes);

// The CRC of gzip and zip, continued from `crc`.
uint32_t Crc32(ByteSpan bytes, uint32_t crc = 0);

// Castagnoli's.
uint32_t Crc32c(ByteSpan bytes, uint32_t crc = 0);

// XXH3: catches accidents at memory speed, and is no defence against design.
uint64_t FastHash(ByteSpan bytes, uint64_t seed = 0);

std::string Hex(ByteSpan bytes);
// These take only what Hex gives.
std::optional<std::string> FromHex(std::string_view text);
std::optional<Digest> ParseDigest(std::string_view text);

}  // namespace tensormount
