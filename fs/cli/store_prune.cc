#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_item.h"
#include "cli/store_mount.h"
#include "process/log.h"
#include "store/folder_request.h"
#include "store/tidy.h"

namespace tensormount {
namespace {

using store::Item;

struct PruneArguments {
  StoreArgument store;
  bool json = false;
  std::vector<std::string> hashes;
  bool drop_links = false;
  bool yes = false;
};

struct Pruned {
  std::vector<Item> unlinked;
  store::PruneReport report;
  std::set<std::string> hashes_found;
};

// The packs that links are to be taken to lead to no more.
std::set<Digest> ChooseDropped(const PruneArguments& arguments, const store::Inventory& inventory, Pruned& all) {
  std::set<Digest> dropped;
  for (const std::string& start : arguments.hashes) {
    const auto matches = [&](const auto& one) { return Hex(one.first).starts_with(start); };
    const auto found = std::ranges::find_if(inventory, matches);
    if (found == inventory.end()) continue;
    if (std::ranges::count_if(inventory, matches) > 1)
      throw Error(kUsage, start, "several files' hashes start so", "give more of it");
    if (found->second.in_folders > 0) throw Error(kRefused, start, "a shrunk folder has this file", "delete it there");
    all.hashes_found.insert(start);
    dropped.insert(found->first);
  }
  for (const auto& [sha256, item] : inventory) {
    if (!arguments.drop_links || !item.may_have_links) continue;
    if (!item.unseen_links.empty()) {
      throw Error(kRefused, item.unseen_links.front().native(), "this link is out of reach, and may still be there",
                  "mount its disk, or name the file by its hash, " + Hex(sha256).substr(0, kShortHash));
    }
    dropped.insert(sha256);
  }
  return dropped;
}

void PruneStore(const store::Store& store, const PruneArguments& arguments, Pruned& all) {
  const Session session = arguments.store.StartSession();
  store.RequireExists();
  for (const store::ShrunkFolder& folder : FoldersInUse(store)) {
    if (StateOf(folder) == MountState::kMounted) store::AskDaemon(folder, {}, folder.tree());
  }
  const store::Inventory inventory = store::TakeInventory(store, store::ShrunkFileList::Of(store), session.runtime());
  const std::set<Digest> dropped = ChooseDropped(arguments, inventory, all);
  store::DropLinks(dropped, store, session.runtime());
  const store::Recoding recoding =
      arguments.yes || !dropped.empty() ? store::Recoding::kAlways : store::Recoding::kWhereItPays;
  store::PruneReport report;
  session.RunJob("recoding", [&](Job& job) { report = store::Tidy(store, recoding, session.runtime(), job); });
  for (const Item* item : store::BasesFirst(inventory)) {
    if (!item->is_wanted()) all.unlinked.push_back(*item);
  }
  std::ranges::copy(report.removed, std::back_inserter(all.report.removed));
  std::ranges::copy(report.recoded, std::back_inserter(all.report.recoded));
  all.report.freed_bytes += report.freed_bytes;
}

void PrintPruned(const Pruned& all, const StoreArgument& argument) {
  const store::PruneReport& report = all.report;
  size_t linked = 0, bases = 0;
  for (const Item& item : all.unlinked) {
    if (std::ranges::count(report.removed, item.sha256, &Item::sha256) > 0) continue;
    PrintItem(item);
    ++(item.may_have_links ? linked : bases);
  }
  if (bases > 0)
    Print(Counted(bases, "pack") + " that others rest on stayed. --yes recodes those, whatever it costs.\n");
  if (linked > 0) {
    Print(
        fmt::format("No known link leads to {}, but a link may have been moved or copied. If none has, name them by "
                    "hash, or run {}.\n",
                    Counted(linked, "pack"), argument.CommandText("store prune --drop-links")));
  }
  if (report.removed.empty()) return Print("Nothing was removed.\n");
  Print(fmt::format("Removed {} and recoded {}, which {} {}.\n", Counted(report.removed.size(), "pack"),
                    report.recoded.size(), report.freed_bytes < 0 ? "took" : "freed",
                    HumanSize(std::abs(report.freed_bytes))));
}

ExitStatus RunPrune(const PruneArguments& arguments) {
  for (const std::string& start : arguments.hashes) {
    if (start.size() >= kShortHash && start.find_first_not_of("0123456789abcdef") == std::string::npos) continue;
    throw Error(kUsage, start, "a file is named by at least 12 digits of its hash",
                arguments.store.CommandText("store status") + " lists them");
  }
  Pruned all;
  const ExitStatus status = ForEachStore(arguments.store, [&](const store::Store& store) {
    PruneStore(store, arguments, all);
    return kSuccess;
  });
  for (const std::string& start : arguments.hashes) {
    if (status == kSuccess && !all.hashes_found.contains(start)) LogWarning(start + ": the store has no such file");
  }
  if (arguments.json) {
    const auto hash_of = [](const Item& item) { return Hex(item.sha256); };
    Print(Indented({{"unlinked", ItemsAsJson(all.unlinked)},
                    {"removed", EachAs(all.report.removed, hash_of)},
                    {"recoded", EachAs(all.report.recoded, hash_of)},
                    {"freed_bytes", all.report.freed_bytes}}));
  } else if (status == kSuccess) {
    PrintPruned(all, arguments.store);
  }
  return status;
}

}  // namespace

Action DeclareStorePrune(CLI::App& command) {
  const auto arguments = std::make_shared<PruneArguments>();
  command.add_option("HASH", arguments->hashes, "Remove these, although links led to them")->check(NotEmpty());
  command.add_flag("--drop-links", arguments->drop_links, "No link that an earlier release made is left anywhere");
  command.add_flag("--yes", arguments->yes, "Also remove deleted files that others rest on, by recoding those");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunPrune(*arguments); };
}

}  // namespace tensormount
