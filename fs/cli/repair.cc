#include "ops/repair.h"

#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct RepairArguments {
  SourceArgument source;
  bool json = false;
};

Json MessagesOf(const std::vector<Damage>& all) {
  Json messages = Json::array();
  for (const Damage& damage : all) messages.push_back(damage.message);
  return messages;
}

ExitStatus RunRepair(const RepairArguments& arguments) {
  Session session(arguments.source, Purpose::kCheck);
  session.RequireNoCollection();
  RepairReport report;
  session.RunJob("checking and repairing", [&](Job& job) {
    report = RepairPack(arguments.source.text, session.settings().open, session.runtime(), job);
  });
  for (const Damage& damage : report.remaining) LogError(damage.message);
  const std::string name = Printable(arguments.source.text);
  if (arguments.json) {
    Print(Indented({{"ok", report.remaining.empty()},
                    {"mended", MessagesOf(report.mended)},
                    {"remaining", MessagesOf(report.remaining)}}));
  } else if (!report.mended.empty()) {
    Print(fmt::format("{}: repaired {}, and checked the result\n", name, Counted(report.mended.size(), "fault")));
  } else if (report.remaining.empty()) {
    Print(name + ": it passed every check, so there is nothing to repair\n");
  } else if (std::ranges::all_of(report.remaining, &Damage::is_repairable)) {
    LogError(name + ": the damage is in a base of this pack; run `tensormount repair` on that base");
  } else {
    LogError(name + ": this damage cannot be repaired from the pack itself, so the pack is left unchanged");
  }
  return report.remaining.empty() ? kSuccess : kCheckFailed;
}

}  // namespace

Action DeclareRepair(CLI::App& command) {
  const auto arguments = std::make_shared<RepairArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  return [arguments] { return RunRepair(*arguments); };
}

}  // namespace tensormount
