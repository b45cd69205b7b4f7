#pragma once

#include <array>
#include <optional>

#include "base/hash.h"
#include "source/source.h"

namespace tensormount::pack {

inline constexpr uint32_t kVersion = 1;
inline constexpr std::array<char, 8> kMagic = {'T', 'M', 'P', 'A', 'C', 'K', '\r', '\n'};

// The first and the last 56 bytes of every shard.
struct Label {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t shard = 0;
  uint64_t manifest_size = 0;  // 0 except in the first shard.
  Digest sha256{};             // The manifest's in the first shard, and the shard's own in the others.

  bool operator==(const Label&) const = default;
};
static_assert(sizeof(Label) == 56);

enum class End { kFront, kBack };

// None if that end does not have the magic.
inline std::optional<Label> ReadLabel(const Source& file, End end) {
  if (file.size() < sizeof(Label)) return std::nullopt;
  const auto label =
      Load<Label>(file.Read({end == End::kFront ? 0 : file.size() - sizeof(Label), sizeof(Label)}).data());
  return label.magic == kMagic ? std::optional(label) : std::nullopt;
}

inline Digest DigestOf(const auto& hash) { return Load<Digest>(hash.bytes()->data()); }

}  // namespace tensormount::pack
