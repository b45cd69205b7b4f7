#include "base/hash.h"

#include <fmt/format.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <xxhash.h>

#include "base/error.h"

namespace tensormount {
namespace {

void Require(int result) {
  if (result != 1) throw Error("OpenSSL", "cannot compute SHA-256", "check its configuration");
}

}  // namespace

Sha256::Sha256() : context_(Allocated(EVP_MD_CTX_new())) {
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Require(EVP_DigestInit_ex(context_.get(), kAlgorithm, nullptr));
}

Sha256& Sha256::Add(ByteSpan bytes) {
  Require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  return *this;
}

Digest Sha256::Finish() {
  Digest digest;
  Require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
  return digest;
}

void Sha256::Release(evp_md_ctx_st* context) { EVP_MD_CTX_free(context); }

uint32_t Crc32(ByteSpan bytes, uint32_t crc) { return crc32_gzip_refl(crc, bytes.data(), bytes.size()); }

uint64_t FastHash(ByteSpan bytes, uint64_t seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

std::string Hex(ByteSpan bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

}  // namespace tensormount
