#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "cli/store_item.h"
#include "process/log.h"
#include "store/prune.h"

namespace tensormount {
namespace {

using store::Item;

struct PruneArguments {
  StoreArgument store;
  bool json = false;
  std::vector<std::string> names;
  bool yes = false;
};

// By the start of its hash, or by a path that it had.
std::set<Digest> ChooseByName(const std::string& name, const store::Inventory& inventory) {
  const Path path = InResolvedFolder(name);
  std::set<Digest> by_hash;
  std::set<Digest> by_path;
  for (const auto& [sha256, item] : inventory) {
    if (name.size() >= kShortHash && Hex(sha256).starts_with(name)) by_hash.insert(sha256);
    const bool was_there = std::ranges::count(item.origins, path) + std::ranges::count(item.aliases, path) > 0;
    if (was_there && (item.links.empty() || std::ranges::count(item.links, path) > 0)) by_path.insert(sha256);
  }
  if (by_hash.size() > 1) throw Error(kUsage, name, "several files' hashes start so", "give more of it");
  return by_hash.empty() ? by_path : by_hash;
}

// Less those whose links have only moved within it.
std::set<Digest> UnlinkedIn(const std::string& name, const store::Inventory& inventory, const store::Store& store,
                            const Runtime& runtime) {
  const Path folder = InResolvedFolder(Path(name) / ".");
  const auto is_inside = [&](const Path& path) { return IsWithin(path, folder); };
  std::set<Digest> unlinked;
  for (const auto& [sha256, item] : inventory) {
    const bool was_inside =
        std::ranges::any_of(item.origins, is_inside) || std::ranges::any_of(item.aliases, is_inside);
    if (was_inside && !item.is_wanted()) unlinked.insert(sha256);
  }
  if (!unlinked.empty() && LinkStatus(folder)) {
    for (const auto& [path, link] : store::FindFiles({&name, 1}, store, runtime).links) {
      if (unlinked.contains(link.sha256) && std::ranges::count(inventory.at(link.sha256).idle_links, path) == 0)
        unlinked.erase(link.sha256);
    }
  }
  if (unlinked.empty()) LogWarning(name + ": the store has no such file that is not linked to");
  return unlinked;
}

bool IsConfirmed(const PruneArguments& arguments) {
  if (arguments.yes) return true;
  if (arguments.json || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return false;
  Print("Remove them for good? [y/N] ");
  std::string answer;
  std::getline(std::cin, answer);
  return answer == "y" || answer == "yes";
}

void Offer(const std::vector<Item>& unlinked, const StoreArgument& argument) {
  uint64_t bytes = 0;
  for (const Item& item : unlinked) {
    PrintItem(item);
    bytes += item.stored_bytes;
  }
  if (unlinked.empty()) return Print("A known link leads to every file in the store.\n");
  const bool has_dependents = std::ranges::any_of(unlinked, [](const Item& item) { return !item.dependents.empty(); });
  Print(
      fmt::format("No known link leads to {} of {}{}.\n"
                  "A link that has been moved or copied may still need one: {} makes it known.\n",
                  Counted(unlinked.size(), "file"), HumanSize(bytes),
                  has_dependents ? ", some of which those that rest on them would take over" : "",
                  argument.CommandText("shrink FOLDER")));
}

ExitStatus RunPrune(const PruneArguments& arguments) {
  const store::Store store = arguments.store.store();
  const Session session = arguments.store.StartSession();
  store.RequireExists();
  const store::Inventory inventory = store::TakeInventory(store, session.runtime());
  std::set<Digest> unwanted;
  std::set<Digest> in_folders;
  for (const std::string& name : arguments.names) {
    std::set<Digest> named = ChooseByName(name, inventory);
    named.empty() ? in_folders.merge(UnlinkedIn(name, inventory, store, session.runtime())) : unwanted.merge(named);
  }
  std::vector<Item> unlinked;
  for (const Item* item : store::BasesFirst(inventory)) {
    if (arguments.names.empty() ? !item->is_wanted() : in_folders.contains(item->sha256)) unlinked.push_back(*item);
  }
  if (!arguments.json && (arguments.names.empty() || !unlinked.empty())) Offer(unlinked, arguments.store);
  if (!unlinked.empty() && IsConfirmed(arguments)) {
    for (const Item& item : unlinked) unwanted.insert(item.sha256);
  }
  store::PruneReport report;
  session.RunJob("recoding", [&](Job& job) { report = store::Prune(unwanted, store, session.runtime(), job); });
  if (arguments.json) {
    Print(Indented({{"unlinked", ItemsAsJson(unlinked)},
                    {"removed", EachAs(report.removed, [](const Item& item) { return Hex(item.sha256); })},
                    {"recoded", EachAs(report.recoded, [](const Item& item) { return Hex(item.sha256); })},
                    {"freed_bytes", report.freed_bytes}}));
  } else if (!report.removed.empty()) {
    Print(fmt::format("Removed {} and recoded {}, which {} {}.\n", Counted(report.removed.size(), "file"),
                      report.recoded.size(), report.freed_bytes < 0 ? "took" : "freed",
                      HumanSize(std::abs(report.freed_bytes))));
  } else if (!unlinked.empty()) {
    Print("Nothing was removed. Name files by hash or former path, or pass --yes for all of these.\n");
  }
  return kSuccess;
}

}  // namespace

Action DeclareStorePrune(CLI::App& command) {
  const auto arguments = std::make_shared<PruneArguments>();
  command
      .add_option("FILE", arguments->names,
                  "Remove these, by hash or former path; for a folder, list only those that were in it")
      ->check(NotEmpty());
  command.add_flag("--yes", arguments->yes, "Remove all that it lists, without asking");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunPrune(*arguments); };
}

}  // namespace tensormount
