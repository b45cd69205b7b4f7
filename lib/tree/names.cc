#include "tree/names.h"

#include <fmt/core.h>

#include <numeric>

#include "base/hash.h"
#include "base/text.h"

namespace tensormount {
namespace {

constexpr size_t kLongestStem = 240;
constexpr size_t kHashDigits = 16;

constexpr bool NeedsEscape(char byte) {
  return byte == '%' || byte == '/' || byte == '\\' || byte == '~' || byte == 0x7F || static_cast<uint8_t>(byte) < 0x20;
}

// Whether `name` is ASCII that needs no escaping or truncation.
bool IsPlain(std::string_view name) {
  static constexpr auto kIsPlain = [] {
    std::array<bool, 256> table{};
    for (char byte = 0; byte < 0x7F; ++byte) table[static_cast<uint8_t>(byte)] = !NeedsEscape(byte);
    return table;
  }();
  return !name.empty() && name.size() <= kLongestStem && name[0] != '.' &&
         std::ranges::all_of(name, [](uint8_t byte) { return kIsPlain[byte]; });
}

// Percent-escapes `name` into `out`, stopping before `out` would exceed `limit` bytes. It never splits a character or
// an escape. Returns whether the whole name fitted.
bool Escape(std::string_view name, size_t limit, std::string& out) {
  out.clear();
  while (!name.empty()) {
    const size_t length = CharacterLength(name);
    const std::string_view character = name.substr(0, std::max<size_t>(length, 1));
    const bool escaped = length == 0 || NeedsEscape(name[0]) || IsControl(character) || (out.empty() && name[0] == '.');
    if (out.size() + (escaped ? 3 : 1) * character.size() > limit) return false;
    if (escaped) {
      for (const uint8_t byte : character) out += fmt::format("%{:02X}", byte);
    } else {
      out += character;
    }
    name.remove_prefix(character.size());
  }
  return true;
}

uint32_t HashOf(std::string_view stem) { return static_cast<uint32_t>(FastHash(AsBytes(stem))); }

}  // namespace

std::string FileStem(std::string_view name, size_t occurrence) {
  const std::string suffix = occurrence > 1 ? "~" + std::to_string(occurrence) : "";
  std::string stem;
  stem.reserve(std::min(name.size(), kLongestStem));
  if (name.empty() || !Escape(name, kLongestStem - suffix.size(), stem)) {
    Escape(name, kLongestStem - suffix.size() - 1 - kHashDigits, stem);
    stem += "~" + Hex(Sha256::Of(AsBytes(name))).substr(0, kHashDigits);
  }
  stem += suffix;
  return stem;
}

NameTable::NameTable(const std::vector<std::string_view>& names) : stems_(names), places_(names.size()) {
  for (std::string_view& stem : stems_) {
    if (!IsPlain(stem)) stem = Keep(FileStem(stem));
  }
  Arrange();
  bool renamed = false;
  for (size_t first = 0, next = 1; next < places_.size(); ++next) {
    const auto [hash, index] = places_[next];
    if (hash != places_[first].hash || stems_[index] != stems_[places_[first].index]) {
      first = next;
    } else {
      stems_[index] = Keep(FileStem(names[index], next - first + 1));
      renamed = true;
    }
  }
  if (renamed) Arrange();
}

std::string_view NameTable::Keep(std::string stem) {
  return *other_stems_.emplace_back(std::make_unique<std::string>(std::move(stem)));
}

void NameTable::Arrange() {
  for (uint32_t index = 0; index < stems_.size(); ++index) places_[index] = {HashOf(stems_[index]), index};
  std::ranges::sort(places_, [&](Place a, Place b) {
    if (a.hash != b.hash) return a.hash < b.hash;
    return std::pair(stems_[a.index], a.index) < std::pair(stems_[b.index], b.index);
  });
}

std::optional<size_t> NameTable::Find(std::string_view stem) const {
  const auto found = std::ranges::lower_bound(places_, std::pair(HashOf(stem), stem), {},
                                              [&](Place place) { return std::pair(place.hash, stems_[place.index]); });
  if (found == places_.end() || stems_[found->index] != stem) return std::nullopt;
  return found->index;
}

std::vector<uint32_t> NameTable::Sorted() const {
  std::vector<uint32_t> indexes(stems_.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::ranges::stable_sort(indexes, {}, [&](uint32_t index) { return stems_[index]; });
  return indexes;
}

}  // namespace tensormount
