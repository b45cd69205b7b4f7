#include "pack/format/header.h"

#include <fmt/core.h>

namespace tensormount::pack {
namespace {

std::optional<Header> EitherHeader(const Source& file) {
  const std::optional<Header> front = ReadHeader(file, End::kFront);
  return front ? front : ReadHeader(file, End::kBack);
}

}  // namespace

std::optional<Header> ReadHeader(const Source& file, End end) try {
  if (file.size() < sizeof(Header)) return std::nullopt;
  const auto header =
      Load<Header>(file.Read({end == End::kFront ? 0 : file.size() - sizeof(Header), sizeof(Header)}).data());
  return header.magic == kMagic ? std::optional(header) : std::nullopt;
} catch (const Error& failure) {
  failure.RethrowUnless(kUnreadable);
  return std::nullopt;
}

std::string SuffixOf(uint32_t shard) { return shard == 0 ? "" : fmt::format(".{:03}", shard); }

std::string InterimSuffix(const Header& header) { return "." + Hex(header.sha256).substr(0, 16); }

bool IsPack(const Source& file) { return EitherHeader(file).has_value(); }

bool IsLaterShard(const Source& file) { return EitherHeader(file).value_or(Header()).shard != 0; }

std::string FirstShardOf(const Source& file, const std::string& name) {
  const size_t dot = name.rfind('.');
  const bool has_number = dot != std::string::npos && dot + 3 < name.size() &&
                          name.find_first_not_of("0123456789", dot + 1) == std::string::npos;
  return has_number && IsLaterShard(file) ? name.substr(0, dot) : name;
}

bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim) {
  if (!name.starts_with(first + ".")) return false;
  const std::string suffix = name.substr(first.size() + 1);
  const size_t digits = std::min(suffix.find_first_not_of("0123456789"), suffix.size());
  const bool is_interim = suffix.size() == digits + InterimSuffix({}).size() && suffix[digits] == '.';
  return digits >= 3 && (is_interim || (digits == suffix.size() && !only_interim));
}

}  // namespace tensormount::pack
