#include "formats/numpy/npy_header.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tensormount::npy {
namespace {

constexpr uint64_t kLargestHeader = kMiB;

// Splits a bracketed Python literal at its top-level commas and colons.
std::vector<std::string_view> PartsOf(std::string_view literal) {
  std::vector<std::string_view> parts;
  parts.reserve(6);
  int depth = 0;
  char quote = 0;
  for (size_t at = 0, start = 1; at < literal.size(); ++at) {
    const char c = literal[at];
    if (quote != 0) {
      if (c == '\\') ++at;
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (c == ')' || c == ']' || c == '}' ? --depth == 0 : depth == 1 && (c == ',' || c == ':')) {
      if (const std::string_view part = Trimmed(literal.substr(start, at - start)); !part.empty()) {
        parts.push_back(part);
      }
      start = at + 1;
    }
  }
  return parts;
}

std::optional<Header> ParseDictionary(std::string_view text) {
  const std::vector<std::string_view> parts = PartsOf(Trimmed(text));
  if (parts.size() != 6) return std::nullopt;
  const auto field = [&](std::string_view key) {
    size_t at = 0;
    while (at < parts.size() && Trimmed(parts[at], "'\"") != key) at += 2;
    return at < parts.size() ? parts[at + 1] : "";
  };
  const std::string_view order = field("fortran_order");
  const std::string_view shape = field("shape");
  Header header{std::string(Trimmed(field("descr"), "'\"")), order == "True"};
  if (header.descr.empty() || (!header.fortran_order && order != "False") || !shape.starts_with('(') ||
      !shape.ends_with(')'))
    return std::nullopt;
  for (std::string_view number : PartsOf(shape)) {
    number = Trimmed(number, "L");  // Python 2 writes an L after a long integer.
    const std::optional<uint64_t> size = ParseWhole(number);
    if (!size) return std::nullopt;
    header.shape.push_back(*size);
  }
  return header;
}

}  // namespace

Header ReadHeader(const std::function<Bytes(size_t)>& peek, const std::string& where) {
  Bytes head = peek(256);
  if (head.size() < 12) throw FormatError(where, head.size(), "the file ends inside the header", kFetchAgain);
  const uint8_t version = head.data()[6];
  if (version < 1 || version > 3) {
    throw FormatError(where, 6, fmt::format(".npy version {} is unknown", version), "save it again with numpy.save");
  }
  const Extent text =
      version == 1 ? Extent{10, Load<uint16_t>(head.data() + 8)} : Extent{12, Load<uint32_t>(head.data() + 8)};
  if (text.size > kLargestHeader) throw FormatError(where, 8, "the header claims more than 1 MiB", kFetchAgain);
  if (text.end() > head.size()) head = peek(text.end());
  if (text.end() > head.size()) throw FormatError(where, head.size(), "the file ends inside the header", kFetchAgain);
  std::optional<Header> header = ParseDictionary(head.Part(text).text());
  if (!header) {
    throw FormatError(where, text.offset, "the header is not a dictionary of descr, fortran_order and shape",
                      kFetchAgain);
  }
  header->size = text.end();
  return *header;
}

}  // namespace tensormount::npy
