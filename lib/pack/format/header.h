#pragma once

// The fixed-size header of a pack's shards, and the shards' file names.

#include <array>
#include <optional>

#include "base/hash.h"
#include "source/source.h"

namespace tensormount::pack {

inline constexpr uint32_t kVersion = 2;
inline constexpr std::array<char, 8> kMagic = {'T', 'M', 'P', 'A', 'C', 'K', '\r', '\n'};

// The first and the last 56 bytes of every shard. In version 1, `shard_count` is 0, and shards after the first have no
// `manifest_size` and hold their own hash in `sha256`.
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

// Returns nullopt if that end of the file lacks the magic number or is on an unreadable sector.
std::optional<Header> ReadHeader(const Source& file, End end);

// The suffix appended to the first shard's file name to name this shard, such as ".001". Empty for shard 0.
std::string SuffixOf(uint32_t shard);
// The additional suffix that later shards have while this pack is replacing another, or if that was interrupted.
std::string InterimSuffix(const Header& header);

// Whether either end of `file` has a pack header.
bool IsPack(const Source& file);
// Whether the header of `file` marks it as a shard other than the first.
bool IsLaterShard(const Source& file);
// The name of the first shard of the pack that `name` belongs to.
std::string FirstShardOf(const Source& file, const std::string& name);
// Whether `name` is one that a later shard of the pack `first` could have.
bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim);

}  // namespace tensormount::pack
