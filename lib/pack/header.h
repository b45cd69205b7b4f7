#pragma once

#include <array>
#include <optional>

#include "base/hash.h"
#include "source/source.h"

namespace tensormount::pack {

inline constexpr uint32_t kVersion = 1;
inline constexpr std::array<char, 8> kMagic = {'T', 'M', 'P', 'A', 'C', 'K', '\r', '\n'};

// The first and the last 56 bytes of every shard.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t shard = 0;
  uint64_t manifest_size = 0;  // 0 except in the first shard.
  Digest sha256{};             // The manifest's in the first shard, and the shard's own in the others.

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 56);

enum class End { kFront, kBack };

// None if that end does not have the magic, or is on a bad sector.
inline std::optional<Header> ReadHeader(const Source& file, End end) try {
  if (file.size() < sizeof(Header)) return std::nullopt;
  const auto header =
      Load<Header>(file.Read({end == End::kFront ? 0 : file.size() - sizeof(Header), sizeof(Header)}).data());
  return header.magic == kMagic ? std::optional(header) : std::nullopt;
} catch (const SystemError& failure) {
  failure.RethrowUnless({kDamaged});
  return std::nullopt;
}

// What a shard's name has after its own suffix while the pack replaces another, or if that was cut short.
inline std::string InterimSuffix(const Digest& shard) { return "." + Hex(shard).substr(0, 16); }

inline Digest DigestOf(const auto& hash) { return Load<Digest>(hash.bytes()->data()); }

}  // namespace tensormount::pack
