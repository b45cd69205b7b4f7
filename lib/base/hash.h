#pragma once

// Hashes, checksums and hex encoding.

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

// SHA-256, or SHA-1 for the formats that use it. `kBytes`, the length of the digest, selects which.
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

// Splits `bytes` into 32 KiB leaves, hashes each with SHA-256, and returns the SHA-256 of those hashes. The leaves are
// independent, so they can be hashed in parallel.
Digest LeafHash(ByteSpan bytes);

Digest HmacSha256(ByteSpan key, ByteSpan bytes);

// The CRC of gzip and zip, continued from `crc`.
uint32_t Crc32(ByteSpan bytes, uint32_t crc = 0);

// CRC-32C (Castagnoli), continued from `crc`.
uint32_t Crc32c(ByteSpan bytes, uint32_t crc = 0);

// XXH3. It detects accidental damage at memory speed, but is not cryptographic.
uint64_t FastHash(ByteSpan bytes, uint64_t seed = 0);

std::string Hex(ByteSpan bytes);
// These accept only lower-case hex, as Hex writes it.
std::optional<std::string> FromHex(std::string_view text);
std::optional<Digest> ParseDigest(std::string_view text);

}  // namespace tensormount
