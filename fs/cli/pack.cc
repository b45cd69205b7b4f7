#include "ops/pack.h"

#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct PackArguments {
  SourceArgument source;
  DestinationArgument destination;
  PackOptions options;
  bool json = false;
};

std::string Line(std::string_view type, const pack::Saving& saving) {
  const double share = static_cast<double>(saving.stored) / static_cast<double>(std::max<uint64_t>(saving.original, 1));
  return fmt::format("{:<10}{:>11} -> {:>10} {:>6.1f}%\n", type, HumanSize(saving.original), HumanSize(saving.stored),
                     100 * share);
}

ExitStatus RunPack(const PackArguments& arguments) {
  const Settings settings = ParseSettings(arguments.source.option_lists, arguments.source.text);
  RuntimeOptions options = RuntimeFor(Purpose::kCheck, settings);
  options.files.audit = options.warns_of_healing = true;
  const Session session(arguments.source.text, settings, options);
  PackReport report;
  session.RunJob("packing and reading back", [&](Job& job) {
    report = PackSource(arguments.source.text, settings.open, arguments.options,
                        {arguments.destination.path, arguments.destination.force}, session.runtime(), job);
  });
  if (arguments.json) {
    Print(Indented(AsJson(report)));
    return kSuccess;
  }
  for (const auto& [type, saving] : report.by_type) Print(Line(type, saving));
  if (report.parity_bytes > 0) Print(fmt::format("{:<25}{:>10}\n", "parity", HumanSize(report.parity_bytes)));
  Print(Line("total", report.total));
  Print(fmt::format("{}: {} in {}, read back and checked\n", Printable(arguments.destination.path),
                    Counted(report.files, "file"), Counted(report.shards, "shard")));
  Print("pin=" + Hex(report.pin) + "\n");
  for (const std::string& base : report.bases) Print("it cannot be read without " + Printable(base) + "\n");
  return kSuccess;
}

}  // namespace

Action DeclarePack(CLI::App& command) {
  const auto arguments = std::make_shared<PackArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  AddDestination(command, arguments->destination);
  AddSize(command, "--shard-size", arguments->options.shard_size, "Split it into files of at most this size");
  AddExclude(command, arguments->options.excluded);
  command
      .add_option("--base", arguments->options.bases, "Store only the difference from this model or pack (repeatable)")
      ->type_name("SOURCE")
      ->check(NotEmpty());
  AddParity(command, arguments->options.parity, "Add this much parity data, so that damage can be repaired");
  command.add_flag("--smallest", arguments->options.smallest,
                   "Save about 0.5% more of the original size, but read more slowly");
  return [arguments] { return RunPack(*arguments); };
}

}  // namespace tensormount
