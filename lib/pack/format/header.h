#pragma once

#include <array>
#include <optional>

#include "base/hash.h"
#include "source/source.h"

namespace tensormount::pack {

inline constexpr uint32_t kVersion = 2;
inline constexpr std::array<char, 8> kMagic = {'T', 'M', 'P', 'A', 'C', 'K', '\r', '\n'};

// The first and the last 56 bytes of every shard. Version 1 has no count, and in a later shard no size and that shard's
// own hash.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t shard = 0;
  uint32_t manifest_size = 0;
  uint32_t shard_count = 0;
  Digest sha256{};  // The manifest's.

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 56);

enum class End { kFront, kBack };

// None if that end does not have the magic, or is on a bad sector.
std::optional<Header> ReadHeader(const Source& file, End end);

// What a shard's name adds to that of the first.
std::string SuffixOf(uint32_t shard);
// What follows that while the pack replaces another, or if that was cut short.
std::string InterimSuffix(const Header& header);

// Whether either end of `file` says that it is a shard of a pack.
bool IsPack(const Source& file);
// Whether it says that it is a shard other than the first.
bool IsLaterShard(const Source& file);
// The name of the first shard of the pack that `name` belongs to.
std::string FirstShardOf(const Source& file, const std::string& name);
// Whether `name` is one that a later shard of the pack `first` could have.
bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim);

}  // namespace tensormount::pack
