#pragma once

// The fixed-size header of a pack's shards, and the shards' file names.

#include <array>
#include <optional>

#include "base/hash.h"
#include "source/source.h"

namespace tensormount::pack {

inline constexpr uint32_t kVersion = 2;
inline constexpr std::array<char, 8> kMagic = {'T', 'M', 'P', 'A', 'C', 'K', '\r', '\n'};

// The first and the last 56 bytes of every shard. Format version 1 differs in two ways. First, `shard_count` is 0.
// Second, in every shard but the first, `manifest_size` is 0 and `sha256` is the shard's hash, not the manifest's.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t shard = 0;
  uint32_t manifest_size = 0;
  uint32_t shard_count = 0;
  Digest sha256{};  // The hash of the manifest.

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 56);

enum class End { kFront, kBack };

// Reads the header at one end of `file`. Returns nullopt if the magic number is absent or the sector is unreadable.
std::optional<Header> ReadHeader(const Source& file, End end);

// The suffix appended to the first shard's file name to name this shard, such as ".001". Empty for shard 0.
std::string SuffixOf(uint32_t shard);
// Returns a temporary file name suffix, made from the manifest's hash. While a new pack replaces an old one, the new
// shards after the first carry this suffix. If the replacement is interrupted, they keep the suffix.
std::string InterimSuffix(const Header& header);

// Whether either end of `file` has a pack header.
bool IsPack(const Source& file);
// Whether the header of `file` marks it as a shard other than the first.
bool IsLaterShard(const Source& file);
// Given any shard `file` and its `name`, returns the name of the pack's first shard: "a.tmpack.001" gives "a.tmpack".
std::string FirstShardOf(const Source& file, const std::string& name);
// Whether `name` is `first` plus a shard number, such as ".001", with or without an InterimSuffix after the number. If
// `only_interim` is true, the InterimSuffix is required.
bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim);

}  // namespace tensormount::pack
