#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "base/handle.h"

struct evp_md_ctx_st;

namespace tensormount {

using Digest = std::array<uint8_t, 32>;

class Sha256 {
 public:
  Sha256();
  Sha256& Add(ByteSpan bytes);
  Digest Finish();

  static Digest Of(ByteSpan bytes) { return Sha256().Add(bytes).Finish(); }

 private:
  static void Release(evp_md_ctx_st* context);
  Handle<evp_md_ctx_st, Release> context_;
};

// The CRC of gzip and zip, continued from `crc`.
uint32_t Crc32(ByteSpan bytes, uint32_t crc = 0);

// XXH3: catches accidents at memory speed, and is no defence against design.
uint64_t FastHash(ByteSpan bytes, uint64_t seed = 0);

std::string Hex(ByteSpan bytes);

}  // namespace tensormount
