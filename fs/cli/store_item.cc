#include "cli/store_item.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"

namespace tensormount {
namespace {

using store::Item;

std::string ShortHash(const Digest& sha256) { return Hex(sha256).substr(0, kShortHash); }

Json AsJson(const Item& item) {
  return {{"sha256", Hex(item.sha256)},
          {"bytes", item.size},
          {"stored_bytes", item.stored_bytes},
          {"has_pack", item.has_pack},
          {"links", EachAs(item.links, &Path::native)},
          {"unseen_links", EachAs(item.unseen_links, &Path::native)},
          {"origins", EachAs(item.origins, &Path::native)},
          {"bases", EachAs(item.bases, Hex)},
          {"dependents", EachAs(item.dependents, Hex)}};
}

}  // namespace

Json ItemsAsJson(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(AsJson(item));
  return json;
}

void PrintItem(const Item& item) {
  std::string notes = !item.links.empty()       ? ""
                      : item.is_wanted()        ? ", out of reach"
                      : item.idle_links.empty() ? ", no known link"
                                                : ", in no snapshot";
  if (item.links.empty() && item.is_rebuilt) notes += " (but its record was lost once)";
  if (item.links.size() > 1) notes += ", and " + Counted(item.links.size() - 1, "other link");
  if (!item.bases.empty()) notes += ", rests on " + Listed(EachAs(item.bases, ShortHash));
  if (!item.has_pack || item.failure) notes += ", ITS PACK IS MISSING OR DAMAGED";
  Print(fmt::format("{}  {:>10} -> {:>10}  {}{}\n", ShortHash(item.sha256), HumanSize(item.size),
                    HumanSize(item.stored_bytes), Printable(ShortPath(item.label)), notes));
}

}  // namespace tensormount
