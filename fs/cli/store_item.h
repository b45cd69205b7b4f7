#pragma once

// Prints the files of a store for `store status` and `store prune`.

#include "base/json.h"
#include "store/inventory.h"

namespace tensormount {

// How many hex digits of a hash are printed. `store prune` needs at least this many to identify a file.
inline constexpr size_t kShortHash = 12;

// Converts each element of `all` to text.
std::vector<std::string> EachAs(const auto& all, const auto& text_of) {
  std::vector<std::string> texts;
  std::ranges::transform(all, std::back_inserter(texts), text_of);
  return texts;
}

// Returns the current paths of a stored file. Paths of shrunk files come first. The rest are symlinks, which earlier
// tensormount releases used instead of shrunk files.
std::vector<Path> NamesOf(const store::Item& item);

Json ItemsAsJson(const std::vector<store::Item>& items);
// Prints one line about a stored file: its hash, sizes and name, and any other packs that are needed to read it.
void PrintItem(const store::Item& item);

}  // namespace tensormount
