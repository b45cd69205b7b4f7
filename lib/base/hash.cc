#include "base/hash.h"

#include <fmt/format.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>  // Makes the same calls use AVX2 where there is one.
#endif

#include "base/error.h"

namespace tensormount {
namespace {

void Require(int result) {
  if (result != 1) throw Error(kUnsupported, "OpenSSL", "cannot compute a hash", "check its configuration");
}

}  // namespace

template <size_t kBytes>
Sha<kBytes>::Sha() : context_(Allocated(EVP_MD_CTX_new()), EVP_MD_CTX_free) {
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, kBytes == 32 ? "SHA256" : "SHA1", nullptr);
  Require(EVP_DigestInit_ex(context_.get(), kAlgorithm, nullptr));
}

template <size_t kBytes>
Sha<kBytes>& Sha<kBytes>::Add(ByteSpan bytes) {
  Require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  return *this;
}

template <size_t kBytes>
typename Sha<kBytes>::Result Sha<kBytes>::Finish() {
  Result digest;
  Require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
  return digest;
}

template class Sha<32>;
template class Sha<20>;

Digest LeafHash(ByteSpan bytes) {
  constexpr size_t kLeaf = 32 * kKiB;
  Sha256 root;
  for (size_t at = 0; at < bytes.size(); at += kLeaf) {
    root.Add(Sha256::Of(bytes.subspan(at, std::min(kLeaf, bytes.size() - at))));
  }
  return root.Finish();
}

uint32_t Crc32(ByteSpan bytes, uint32_t crc) { return crc32_gzip_refl(crc, bytes.data(), bytes.size()); }

uint64_t FastHash(ByteSpan bytes, uint64_t seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

std::string Hex(ByteSpan bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

}  // namespace tensormount
