#include "base/hash.h"

#include <isa-l/crc.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // Makes the XXH3 functions use AVX2 if the CPU supports it.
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

Digest HmacSha256(ByteSpan key, ByteSpan bytes) {
  Digest digest;
  const uint8_t* result =
      HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes.data(), bytes.size(), digest.data(), nullptr);
  Require(result != nullptr ? 1 : 0);
  return digest;
}

uint32_t Crc32(ByteSpan bytes, uint32_t crc) { return crc32_gzip_refl(crc, bytes.data(), bytes.size()); }

uint32_t Crc32c(ByteSpan bytes, uint32_t crc) {
  for (size_t at = 0; at < bytes.size(); at += kGiB) {  // ISA-L takes the length as an int.
    crc = ~crc32_iscsi(const_cast<uint8_t*>(bytes.data() + at), static_cast<int>(std::min(kGiB, bytes.size() - at)),
                       ~crc);
  }
  return crc;
}

uint64_t FastHash(ByteSpan bytes, uint64_t seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

// Does not use fmt, which is slower. The `shrink` command's store has thousands of files named by hash, and fmt would
// dominate the time to build those names.
std::string Hex(ByteSpan bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(2 * bytes.size(), '\0');
  for (size_t i = 0; i < text.size(); ++i) text[i] = kDigits[i % 2 == 0 ? bytes[i / 2] >> 4 : bytes[i / 2] & 15];
  return text;
}

std::optional<std::string> FromHex(std::string_view text) {
  std::string bytes(text.size() / 2, '\0');
  const bool is_hex = OPENSSL_hexstr2buf_ex(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size(), nullptr,
                                            std::string(text).c_str(), '\0') == 1;
  return is_hex && Hex(AsBytes(bytes)) == text ? std::optional(bytes) : std::nullopt;
}

std::optional<Digest> ParseDigest(std::string_view text) {
  const std::optional<std::string> bytes = text.size() == 2 * sizeof(Digest) ? FromHex(text) : std::nullopt;
  return bytes ? std::optional(Load<Digest>(bytes->data())) : std::nullopt;
}

}  // namespace tensormount
