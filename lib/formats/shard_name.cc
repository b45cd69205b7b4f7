#include "formats/shard_name.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tensormount {

std::optional<ShardName> ShardName::Parse(const std::string& name) {
  const size_t of = name.rfind("-of-");
  const size_t dash = of == 0 || of == std::string::npos ? std::string::npos : name.rfind('-', of - 1);
  if (dash == std::string::npos || !ParseWhole(name.substr(dash + 1, of - dash - 1))) return std::nullopt;
  const size_t end = std::min(name.find_first_not_of("0123456789", of + 4), name.size());
  const std::string count_text = name.substr(of + 4, end - of - 4);
  const std::optional<uint64_t> count = ParseWhole(count_text);
  if (!count) return std::nullopt;
  return ShardName{name.substr(0, dash), of - dash - 1, *count, count_text, name.substr(end)};
}

std::string ShardName::Sibling(uint64_t number) const {
  return fmt::format("{}-{:0{}}-of-{}{}", stem, number, digits, count_text, extension);
}

void ShardName::RequireAllIn(const Folder& folder, uint64_t first) const {
  for (uint64_t number = first; number < first + count; ++number) {
    if (folder.Find(Sibling(number))) continue;
    throw Error(kAbsent, folder.Describe(Sibling(number)), "this part of a set is missing", "download it too");
  }
}

}  // namespace tensormount
