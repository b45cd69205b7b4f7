#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_item.h"
#include "cli/store_mount.h"
#include "cli/store_service.h"
#include "process/log.h"
#include "store/background.h"
#include "store/find_stores.h"

namespace tensormount {
namespace {

using store::Item;

struct StatusArguments {
  StoreArgument store;
  bool json = false;
};

struct FolderStatus {
  store::FolderSettings settings;
  MountState state;
  uint64_t files = 0, bytes = 0, stored_bytes = 0;
  uint64_t waiting_files = 0, waiting_bytes = 0;
};

// Counts a folder's files and their sizes. If several files share one pack, each counts an equal share of the pack's
// size.
FolderStatus StatusOfFolder(const store::ShrunkFolder& folder, const store::ShrunkFileList& shrunk_files,
                            const store::Inventory& inventory, Runtime& runtime) {
  FolderStatus status{folder.ReadSettings(), StateOf(folder)};
  status.settings.path = folder.mount_point().value_or(status.settings.path);
  for (const auto& [held, shrunk] : shrunk_files.files) {
    if (!IsWithin(held.record(), folder.held())) continue;
    const Item& item = inventory.at(shrunk.sha256);
    ++status.files;
    status.bytes += shrunk.size;
    status.stored_bytes += item.stored_bytes / item.shrunk_file_count;
  }
  for (const store::FoundFile& file : store::FindWaitingFiles(folder, runtime).files) {
    ++status.waiting_files;
    status.waiting_bytes += file.status.st_size;
  }
  return status;
}

Json AsJson(const FolderStatus& folder, const store::Store& store) {
  const auto& after = folder.settings.after;
  return {{"path", folder.settings.path.native()},
          {"store", store.folder().native()},
          {"state", NameOf(folder.state)},
          {"after_seconds", after ? Json(after->count()) : Json()},
          {"files", folder.files},
          {"bytes", folder.bytes},
          {"stored_bytes", folder.stored_bytes},
          {"waiting_files", folder.waiting_files},
          {"waiting_bytes", folder.waiting_bytes}};
}

std::string SizesText(const FolderStatus& folder) {
  std::string text = fmt::format("{}, {} stored in {}", Counted(folder.files, "shrunk file"), HumanSize(folder.bytes),
                                 HumanSize(folder.stored_bytes));
  if (folder.waiting_files > 0)
    text += fmt::format("; {} ({}) not shrunk", Counted(folder.waiting_files, "large file"),
                        HumanSize(folder.waiting_bytes));
  return text;
}

std::string StateText(MountState state, const StoreArgument& argument) {
  switch (state) {
    case MountState::kMounted:
      return "mounted";
    case MountState::kUnmounted:
      return "NOT MOUNTED: run " + argument.CommandText("store mount");
    case MountState::kDead:
      return "ITS DAEMON HAS DIED: run " + argument.CommandText("store mount");
    case MountState::kHung:
      return "ITS DAEMON DOES NOT ANSWER: kill the daemon, then run " + argument.CommandText("store mount");
    case MountState::kCovered:
      break;
  }
  return "COVERED BY ANOTHER MOUNT";
}

// Adds one store's status to `json`, and prints it as text unless --json was given.
void AddStatus(const store::Store& store, const StatusArguments& arguments, Json& json) {
  if (!arguments.store.folder.empty() || store.folder() != store::DefaultStore().folder()) store.RequireExists();
  const Session session = arguments.store.StartSession();
  store::ShrunkFileList shrunk_files = store::ShrunkFileList::Of(store);
  store::Inventory inventory = store::TakeInventory(store, shrunk_files, session.runtime());
  store::AddNames(inventory, shrunk_files, store);
  for (const store::Failure& failure : shrunk_files.failures) LogWarning(MessageOf(failure));
  std::string text;
  uint64_t files = 0, plain = 0, stored = 0, lost = 0;
  for (const Item* item : store::BasesFirst(inventory)) {
    // Skip leftover bookkeeping from a killed command: an entry that has no pack, and that nothing uses.
    if (!item->has_pack && !item->is_in_use()) continue;
    ++files;
    plain += item->plain_bytes;
    stored += item->stored_bytes;
    if (!item->has_pack || item->lost_base) lost += item->plain_bytes;
    json["files"].push_back(ItemsAsJson({*item}).front());
    if (!arguments.json) PrintItem(*item);
  }
  std::vector<MountState> states;
  for (const store::ShrunkFolder& folder : FoldersInUse(store)) {
    const FolderStatus status = StatusOfFolder(folder, shrunk_files, inventory, session.runtime());
    states.push_back(status.state);
    json["folders"].push_back(AsJson(status, store));
    text += Printable(ShortPath(status.settings.path)) + ": " + SizesText(status) + "; " +
            StateText(status.state, arguments.store) + "\n";
  }
  if (store.MayHaveLinks()) {
    states.push_back(StateOfLinks(store));
    text += "The mount for symlinks: " + StateText(states.back(), arguments.store) + "\n";
  }
  const bool is_enabled = ServiceOf(store).IsEnabled();
  json["mounted"] = json["mounted"] == true && !states.empty() &&
                    std::ranges::count(states, MountState::kMounted) == std::ssize(states);
  json["enabled"] = json["enabled"] == true && is_enabled;
  json["bytes"] = json["bytes"].get<uint64_t>() + plain;
  json["stored_bytes"] = json["stored_bytes"].get<uint64_t>() + stored;
  const auto saved = static_cast<int64_t>(plain - lost - stored);
  json["saved_bytes"] = json["saved_bytes"].get<int64_t>() + saved;
  if (arguments.json) return;
  Print(fmt::format("{}{}: {} in {}, for {}: {} saved\n", text, Printable(ShortPath(store.folder())),
                    Counted(files, "pack"), HumanSize(stored), HumanSize(plain),
                    saved > 0 ? HumanSize(saved) : "nothing"));
  if (!is_enabled && !states.empty() && UserService::IsSystemdRunning())
    Print(arguments.store.CommandText("store enable") + " would mount the store's folders after each reboot.\n");
}

ExitStatus RunStatus(const StatusArguments& arguments) {
  const store::Store first = arguments.store.stores().front();
  Json json = {{"store", first.folder().native()},
               {"mount_point", first.mount_point().native()},
               {"mounted", true},
               {"enabled", true},
               {"bytes", 0},
               {"stored_bytes", 0},
               {"saved_bytes", 0},
               {"folders", Json::array()},
               {"files", Json::array()}};
  const ExitStatus status = ForEachStore(arguments.store, [&](const store::Store& store) {
    AddStatus(store, arguments, json);
    return kSuccess;
  });
  if (status != kSuccess) json["mounted"] = false;
  if (arguments.json) Print(Indented(json));
  return status;
}

}  // namespace

Action DeclareStoreStatus(CLI::App& command) {
  const auto arguments = std::make_shared<StatusArguments>();
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunStatus(*arguments); };
}

}  // namespace tensormount
