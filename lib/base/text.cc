#include "base/text.h"

#include <fmt/ranges.h>
#include <fnmatch.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace tensormount {
namespace {

std::string_view TakeNumber(std::string_view& text) {
  std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  return digits;
}

std::strong_ordering CompareNaturally(std::string_view a, std::string_view b) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view x = TakeNumber(a);
      const std::string_view y = TakeNumber(b);
      if (x != y) return x.size() != y.size() ? x.size() <=> y.size() : x <=> y;
    } else {
      if (a[0] != b[0]) return a.substr(0, 1) <=> b.substr(0, 1);
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() <=> b.size();
}

}  // namespace

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

size_t CharacterLength(std::string_view text) {
  if (!text.empty() && static_cast<uint8_t>(text[0]) < 0x80) return 1;
  for (size_t length = 2; length <= std::min<size_t>(4, text.size()); ++length) {
    if (IsUtf8(text.substr(0, length))) return length;
  }
  return 0;
}

// UTF-8 byte sequences sort in code point order, so string comparisons can test for a range of code points.
bool IsControl(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return first <= character && character <= last;
  };
  return character < " " || within("\x7f", "\xc2\x9f") ||
         within("\xe2\x80\xa8", "\xe2\x80\xae") ||  // NOLINT(misc-misleading-bidirectional): U+2028 to U+202E
         within("\xe2\x81\xa6", "\xe2\x81\xa9");
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (length == 0 || IsControl(character)) {
      for (const char byte : character) out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    } else {
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out;
}

std::string TableCell(std::string_view text) {
  constexpr std::string_view kSpecialStarts = "\"=+-@ ";
  if (text.empty() || text == "-" || kSpecialStarts.find(text.front()) == std::string_view::npos)
    return Printable(text);
  return fmt::format("\\x{:02x}{}", text.front(), Printable(text.substr(1)));
}

std::string Quoted(std::string_view name) {
  constexpr size_t kLongest = 200;
  return fmt::format("\"{}{}\"", Printable(name.substr(0, kLongest)), name.size() > kLongest ? "..." : "");
}

std::string HumanSize(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Listed(std::span<const std::string> names) {
  constexpr size_t kMaxShown = 12;
  const auto shown = names.first(std::min(names.size(), kMaxShown));
  const std::string rest = shown.size() < names.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "";
  return fmt::format("{}{}", fmt::join(shown, ", "), rest);
}

std::string ListedInQuotes(std::span<const std::string> names) {
  std::vector<std::string> quoted;
  std::ranges::transform(names, std::back_inserter(quoted), Quoted);
  return Listed(quoted);
}

std::string_view Trimmed(std::string_view text, std::string_view junk) {
  text.remove_prefix(std::min(text.find_first_not_of(junk), text.size()));
  return text.substr(0, text.find_last_not_of(junk) + 1);
}

std::optional<uint64_t> ParseWhole(std::string_view text, int base) {
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number, base);
  if (failure != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

bool NaturalLess(std::string_view a, std::string_view b) {
  const std::strong_ordering order = CompareNaturally(a, b);
  return std::is_eq(order) ? a < b : std::is_lt(order);
}

bool MatchesGlob(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace tensormount
