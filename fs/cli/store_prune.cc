#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_item.h"
#include "cli/store_mount.h"
#include "process/log.h"
#include "store/folder_request.h"
#include "store/reclaim_space.h"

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

// Earlier tensormount releases replaced each compressed file with a symlink. The store keeps a pack as long as such a
// symlink may still need it. The user can declare that a pack's symlinks are gone, by giving its hash or --drop-links.
// This function returns those packs.
std::set<Digest> ChooseDropped(const PruneArguments& arguments, const store::Inventory& inventory, Pruned& all) {
  std::set<Digest> dropped;
  for (const std::string& start : arguments.hashes) {
    const auto matches = [&](const auto& one) { return Hex(one.first).starts_with(start); };
    const auto found = std::ranges::find_if(inventory, matches);
    if (found == inventory.end()) continue;
    if (std::ranges::count_if(inventory, matches) > 1)
      throw Error(kUsage, start, "several files have a hash that starts with this", "give more digits");
    if (found->second.shrunk_file_count > 0)
      throw Error(kRefused, start, "a shrunk folder has this file", "delete it there");
    all.hashes_found.insert(start);
    dropped.insert(found->first);
  }
  for (const auto& [sha256, item] : inventory) {
    if (!arguments.drop_links || !item.may_have_links) continue;
    if (!item.unreachable_links.empty()) {
      throw Error(kRefused, item.unreachable_links.front().native(),
                  "this symlink is out of reach, so it may still exist",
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
    if (StateOf(folder) == MountState::kMounted)
      store::AskDaemon(folder, {.action = store::FolderRequest::Action::kSweep}, folder.tree());
  }
  const store::Inventory inventory = store::TakeInventory(store, store::ShrunkFileList::Of(store), session.runtime());
  const std::set<Digest> dropped = ChooseDropped(arguments, inventory, all);
  store::DropLinks(dropped, store, session.runtime());
  const store::Recoding recoding =
      arguments.yes || !dropped.empty() ? store::Recoding::kAlways : store::Recoding::kWhereWorthwhile;
  store::PruneReport report;
  session.RunJob("recoding", [&](Job& job) { report = store::ReclaimSpace(store, recoding, session.runtime(), job); });
  for (const Item* item : store::BasesFirst(inventory)) {
    if (!item->is_in_use()) all.unlinked.push_back(*item);
  }
  std::ranges::copy(report.removed, std::back_inserter(all.report.removed));
  std::ranges::copy(report.recoded, std::back_inserter(all.report.recoded));
  all.report.freed_bytes += report.freed_bytes;
}

void PrintPruned(const Pruned& all, const StoreArgument& argument) {
  const store::PruneReport& report = all.report;
  size_t linked = 0;
  size_t bases = 0;
  for (const Item& item : all.unlinked) {
    if (std::ranges::count(report.removed, item.sha256, &Item::sha256) > 0) continue;
    PrintItem(item);
    if (item.may_have_links) {
      ++linked;
    } else {
      ++bases;
    }
  }
  if (bases > 0)
    Print("Kept " + Counted(bases, "pack") +
          " that other packs depend on. --yes recodes the dependents, however long that takes.\n");
  if (linked > 0) {
    Print(
        fmt::format("Kept {} that no known symlink points to, because a symlink may have been moved or copied. If none "
                    "was, pass the hashes to this command, or run {}.\n",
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
  command.add_option("HASH", arguments->hashes, "Remove these packs, even though symlinks once pointed to them")
      ->check(NotEmpty());
  command.add_flag("--drop-links", arguments->drop_links, "Confirm that no symlink made by an earlier release is left");
  command.add_flag("--yes", arguments->yes, "Also remove deleted files that others depend on, by recoding the others");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunPrune(*arguments); };
}

}  // namespace tensormount
