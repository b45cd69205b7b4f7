#include "cli/store_item.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"

namespace tensormount {
namespace {

using store::Item;

std::string ShortHash(const Digest& sha256) { return Hex(sha256).substr(0, kShortHash); }

// Returns the reason why a stored file has no known path.
std::string WhyNameless(const Item& item) {
  if (!item.may_have_links) return "deleted";
  if (item.is_in_use()) return "its symlink is out of reach";
  return item.unreferenced_links.empty() ? "no known symlink" : "in no snapshot";
}

Json AsJson(const Item& item) {
  return {{"sha256", Hex(item.sha256)},
          {"bytes", item.size},
          {"stored_bytes", item.stored_bytes},
          {"has_pack", item.has_pack},
          {"links", EachAs(NamesOf(item), &Path::native)},
          {"unseen_links", EachAs(item.unreachable_links, &Path::native)},
          {"origins", EachAs(item.origins, &Path::native)},
          {"bases", EachAs(item.bases, Hex)},
          {"dependents", EachAs(item.dependents, Hex)}};
}

}  // namespace

std::vector<Path> NamesOf(const Item& item) {
  std::vector<Path> names = item.files;
  std::ranges::copy(item.links, std::back_inserter(names));
  return names;
}

Json ItemsAsJson(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(AsJson(item));
  return json;
}

void PrintItem(const Item& item) {
  const size_t names = NamesOf(item).size();
  std::string notes = names > 0 ? "" : ", " + WhyNameless(item);
  if (names == 0 && item.is_rebuilt) notes += " (but its list of symlinks may be incomplete)";
  if (names > 1) notes += ", and " + Counted(names - 1, "other name");
  if (!item.bases.empty()) notes += ", depends on " + Listed(EachAs(item.bases, ShortHash));
  if (item.lost_base) notes += ", A PACK THAT IT NEEDS IS MISSING";
  if (!item.has_pack || item.failure) notes += ", ITS PACK IS MISSING OR DAMAGED";
  Print(fmt::format("{}  {:>10} -> {:>10}  {}{}\n", ShortHash(item.sha256), HumanSize(item.size),
                    HumanSize(item.stored_bytes), Printable(ShortPath(item.label)), notes));
}

}  // namespace tensormount
