#pragma once

// Prints the files of a store for `store status` and `store prune`.

#include "base/json.h"
#include "store/inventory.h"

// A store's files as status, check and prune show them.
namespace tensormount {

// The digits of a hash that are shown, and the fewest that name a file.
inline constexpr size_t kShortHash = 12;

std::vector<std::string> EachAs(const auto& all, const auto& text_of) {
  std::vector<std::string> texts;
  std::ranges::transform(all, std::back_inserter(texts), text_of);
  return texts;
}

// In shrunk folders, and then its links.
std::vector<Path> NamesOf(const store::Item& item);

Json ItemsAsJson(const std::vector<store::Item>& items);
// As one line.
void PrintItem(const store::Item& item);

}  // namespace tensormount
