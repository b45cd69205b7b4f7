#include "tree/names.h"

#include <fmt/core.h>

#include <numeric>

#include "base/hash.h"
#include "base/text.h"

namespace tensormount {
namespace {

constexpr size_t kLongestStem = 240;
constexpr size_t kHashDigits = 16;

bool NeedsEscape(char byte) {
  return byte == '%' || byte == '/' || byte == '\\' || byte == '~' || byte == 0x7F || static_cast<uint8_t>(byte) < 0x20;
}

// Stops before the first character or escape that would pass `limit`. Returns whether all of the name fitted.
bool Escape(std::string_view name, size_t limit, std::string& out) {
  out.clear();
  while (!name.empty()) {
    const size_t length = CharacterLength(name);
    const bool escaped = length == 0 || NeedsEscape(name[0]) || (out.empty() && name[0] == '.');
    if (out.size() + (escaped ? 3 : length) > limit) return false;
    if (escaped) {
      out += fmt::format("%{:02X}", static_cast<uint8_t>(name[0]));
    } else {
      out.append(name, 0, length);
    }
    name.remove_prefix(escaped ? 1 : length);
  }
  return true;
}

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

NameTable::NameTable(const std::vector<std::string_view>& names) : sorted_(names.size()) {
  stems_.reserve(names.size());
  for (const std::string_view name : names) stems_.push_back(FileStem(name));
  Sort();
  bool renamed = false;
  for (size_t first = 0, next = 1; next < sorted_.size(); ++next) {
    if (stems_[sorted_[next]] != stems_[sorted_[first]]) {
      first = next;
    } else {
      stems_[sorted_[next]] = FileStem(names[sorted_[next]], next - first + 1);
      renamed = true;
    }
  }
  if (renamed) Sort();
}

void NameTable::Sort() {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::stable_sort(sorted_, {}, [&](uint32_t index) { return std::string_view(stems_[index]); });
}

std::optional<size_t> NameTable::Find(std::string_view stem) const {
  const auto found =
      std::ranges::lower_bound(sorted_, stem, {}, [&](uint32_t index) { return std::string_view(stems_[index]); });
  if (found == sorted_.end() || stems_[*found] != stem) return std::nullopt;
  return *found;
}

}  // namespace tensormount
