#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "cli/store_item.h"

namespace tensormount {
namespace {

using store::Item;

struct StatusArguments {
  StoreArgument store;
  bool json = false;
};

ExitStatus RunStatus(const StatusArguments& arguments) {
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
                    {"files", ItemsAsJson(items)}}));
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

}  // namespace

Action DeclareStoreStatus(CLI::App& command) {
  const auto arguments = std::make_shared<StatusArguments>();
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunStatus(*arguments); };
}

}  // namespace tensormount
