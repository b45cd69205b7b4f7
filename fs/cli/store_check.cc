#include <fmt/format.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "cli/store_item.h"
#include "process/log.h"
#include "store/check.h"

namespace tensormount {
namespace {

struct CheckArguments {
  StoreArgument store;
  bool json = false;
};

ExitStatus RunCheck(const CheckArguments& arguments) {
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

}  // namespace

Action DeclareStoreCheck(CLI::App& command) {
  const auto arguments = std::make_shared<CheckArguments>();
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunCheck(*arguments); };
}

}  // namespace tensormount
