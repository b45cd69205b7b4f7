// store status, check and prune.
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "process/log.h"
#include "store/check.h"
#include "store/prune.h"

namespace tensormount {
namespace {

using store::Item;

constexpr size_t kShortHash = 12;

struct StoreArguments {
  StoreArgument store;
  bool json = false;
  std::vector<std::string> names;  // The last two are prune's.
  bool yes = false;
};

std::string ShortHash(const Digest& sha256) { return Hex(sha256).substr(0, kShortHash); }

std::vector<std::string> EachAs(const auto& all, const auto& text_of) {
  std::vector<std::string> texts;
  std::ranges::transform(all, std::back_inserter(texts), text_of);
  return texts;
}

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

Json AsJson(const std::vector<Item>& items) {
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

ExitStatus RunStatus(const StoreArguments& arguments) {
  const store::Store store = arguments.store.store();
  const store::Inventory inventory = store::TakeInventory(store, arguments.store.StartSession().runtime());
  std::vector<Item> items;
  uint64_t plain = 0;
  uint64_t stored = 0;
  for (const Item* item : store::BasesFirst(inventory)) {
    if (!item->has_pack && !item->is_wanted()) continue;  // A killed command's.
    items.push_back(*item);
    plain += item->plain_bytes;
    stored += item->stored_bytes;
  }
  const bool is_mounted = IsMounted(store);
  const bool is_enabled = ServiceOf(store).IsEnabled();
  if (arguments.json) {
    Print(Indented({{"store", store.folder().native()},
                    {"mount_point", store.mount_point().native()},
                    {"mounted", is_mounted},
                    {"enabled", is_enabled},
                    {"bytes", plain},
                    {"stored_bytes", stored},
                    {"saved_bytes", static_cast<int64_t>(plain - stored)},
                    {"files", AsJson(items)}}));
    return kSuccess;
  }
  std::ranges::for_each(items, PrintItem);
  Print(fmt::format("{}: {} in {}, for links to {}: {} saved\n", Printable(ShortPath(store.folder())),
                    Counted(items.size(), "file"), HumanSize(stored), HumanSize(plain),
                    plain > stored ? HumanSize(plain - stored) : "nothing"));
  Print(is_mounted ? "It is mounted.\n"
                   : "It is not mounted, so its links do not work until " + arguments.store.CommandText("store mount") +
                         ".\n");
  if (!is_enabled) Print(arguments.store.CommandText("store enable") + " would mount it after each reboot.\n");
  return kSuccess;
}

ExitStatus RunCheck(const StoreArguments& arguments) {
  const store::Store store = arguments.store.store();
  const Settings settings = arguments.store.settings();
  const Session session("", settings, RuntimeFor(Purpose::kVouch, settings));
  std::vector<store::CheckedItem> checked;
  session.RunJob("checking", [&](Job& job) { checked = store::CheckStore(store, session.runtime(), job); });
  Json damage = Json::array();
  uint64_t bytes = 0;
  size_t rebuilt = 0;
  for (const auto& [item, found, is_record_rebuilt] : checked) {
    bytes += item.size;
    rebuilt += is_record_rebuilt ? 1 : 0;
    for (const Damage& one : found) {
      LogError(fmt::format("{} (it touches {})", one.message,
                           item.links.empty() ? "no known link" : Listed(EachAs(item.links, ShortPath))));
      damage.push_back({{"sha256", Hex(item.sha256)},
                        {"links", EachAs(item.links, &Path::native)},
                        {"message", one.message},
                        {"repairable", one.is_repairable}});
    }
  }
  if (rebuilt > 0) {
    LogWarning(
        fmt::format("made {} again that had been lost. A pack knows only its file's first path, so run {} on your "
                    "folders before pruning",
                    Counted(rebuilt, "record"), arguments.store.CommandText("shrink")));
  }
  if (arguments.json) {
    Print(Indented({{"ok", damage.empty()},
                    {"files", checked.size()},
                    {"bytes", bytes},
                    {"rebuilt_records", rebuilt},
                    {"damage", damage}}));
  } else if (damage.empty()) {
    Print(fmt::format("{}: {} ({}) passed every check\n", Printable(ShortPath(store.folder())),
                      Counted(checked.size(), "file"), HumanSize(bytes)));
  }
  return damage.empty() ? kSuccess : kCheckFailed;
}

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
  if (by_hash.size() > 1) throw UsageError(name, "several files' hashes start so", "give more of it");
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

bool IsConfirmed(const StoreArguments& arguments) {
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

ExitStatus RunPrune(const StoreArguments& arguments) {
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
    Print(Indented({{"unlinked", AsJson(unlinked)},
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

Action DeclareStoreCommand(CLI::App& command, ExitStatus (*run)(const StoreArguments&),
                           const std::shared_ptr<StoreArguments>& arguments = std::make_shared<StoreArguments>()) {
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments, run] { return run(*arguments); };
}

}  // namespace

Action DeclareStoreStatus(CLI::App& command) { return DeclareStoreCommand(command, RunStatus); }
Action DeclareStoreCheck(CLI::App& command) { return DeclareStoreCommand(command, RunCheck); }

Action DeclareStorePrune(CLI::App& command) {
  const auto arguments = std::make_shared<StoreArguments>();
  command
      .add_option("FILE", arguments->names,
                  "Remove these, by hash or former path; for a folder, list only those that were in it")
      ->check(NotEmpty());
  command.add_flag("--yes", arguments->yes, "Remove all that it lists, without asking");
  return DeclareStoreCommand(command, RunPrune, arguments);
}

}  // namespace tensormount
