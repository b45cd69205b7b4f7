#include <fmt/format.h>

#include "base/text.h"
#include "base/wording.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "cli/store_item.h"
#include "process/command_line_wording.h"
#include "process/log.h"
#include "store/check.h"

namespace tensormount {
namespace {

struct CheckArguments {
  StoreArgument store;
  bool json = false;
};

struct CheckTally {
  uint64_t files = 0, bytes = 0, rebuilt = 0;
  Json damage = Json::array();
  Json mended = Json::array();
};

Json DamageAsJson(const store::Item& item, const Damage& damage) {
  return {{"sha256", Hex(item.sha256)},
          {"links", EachAs(NamesOf(item), &Path::native)},
          {"message", damage.message},
          {"repairable", damage.is_repairable}};
}

std::string FilesOf(const store::Item& item) {
  const std::vector<Path> names = NamesOf(item);
  if (!names.empty()) return Listed(EachAs(names, ShortPath));
  return item.dependents.empty() ? "no known file" : "a deleted file that other packs use as their base";
}

// Logs each affected file with the path of its pack, and says how to recover. The earlier error messages may name a
// different pack: if pack A stores differences from a damaged pack B, then A's file is affected too.
void SummariseDamage(const store::Store& store, const store::CheckReport& report) {
  bool is_any_damaged = false;
  for (const store::CheckedItem& checked : report.checked) {
    if (checked.damage.empty() || NamesOf(checked.item).empty()) continue;
    is_any_damaged = true;
    LogNote(Printable(fmt::format("affected: {}, whose pack is {}", FilesOf(checked.item),
                                  store.PackPath(checked.item.sha256).native())));
  }
  if (!is_any_damaged) return;
  LogNote(fmt::format(
      "to recover, copy each damaged pack from a backup, or shrink a good copy of the file that it held; without "
      "either, {} saves what is left of each affected file",
      CommandLineWording(Term::kSalvageCommand)));
}

ExitStatus CheckOneStore(const store::Store& store, const CheckArguments& arguments, CheckTally& all) {
  const Settings settings = arguments.store.settings();
  const Session session("", settings, RuntimeFor(Purpose::kCheck, settings));
  store::CheckReport report;
  session.RunJob("checking", [&](Job& job) { report = store::CheckStore(store, session.runtime(), job); });
  const size_t earlier_damage = all.damage.size();
  uint64_t bytes = 0;
  for (const auto& [item, damage, mended, is_record_rebuilt] : report.checked) {
    bytes += item.size;
    all.rebuilt += is_record_rebuilt ? 1 : 0;
    if (!mended.empty()) {
      LogWarning(Printable(fmt::format("{}: it was damaged and has been repaired, and no data was lost (it holds {})",
                                       store.PackPath(item.sha256).native(), FilesOf(item))));
    }
    for (const Damage& one : mended) all.mended.push_back(DamageAsJson(item, one));
    for (const Damage& one : damage) {
      LogError(fmt::format("{} (it affects {})", one.message, FilesOf(item)));
      all.damage.push_back(DamageAsJson(item, one));
    }
  }
  for (const store::Failure& failure : report.failures) {
    LogError(MessageOf(failure));
    all.damage.push_back({{"sha256", nullptr},
                          {"links", {failure.path.native()}},
                          {"message", MessageOf(failure)},
                          {"repairable", false}});
  }
  all.files += report.checked.size();
  all.bytes += bytes;
  SummariseDamage(store, report);
  if (all.damage.size() > earlier_damage) return kCheckFailed;
  if (!arguments.json) {
    Print(fmt::format("{}: {} ({}) passed every check\n", Printable(ShortPath(store.folder())),
                      Counted(report.checked.size(), "file"), HumanSize(bytes)));
  }
  return kSuccess;
}

ExitStatus RunCheck(const CheckArguments& arguments) {
  CheckTally all;
  const ExitStatus status =
      ForEachStore(arguments.store, [&](const store::Store& store) { return CheckOneStore(store, arguments, all); });
  if (all.rebuilt > 0)
    LogWarning(
        fmt::format("rebuilt {} of symlinks; a pack stores only its file's first path, so other paths are not listed",
                    Counted(all.rebuilt, "lost record")));
  if (arguments.json) {
    Print(Indented({{"ok", status == kSuccess},
                    {"files", all.files},
                    {"bytes", all.bytes},
                    {"rebuilt_records", all.rebuilt},
                    {"damage", all.damage},
                    {"mended", all.mended}}));
  }
  return status;
}

}  // namespace

Action DeclareStoreCheck(CLI::App& command) {
  const auto arguments = std::make_shared<CheckArguments>();
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunCheck(*arguments); };
}

}  // namespace tensormount
