#include "ops/pack.h"

#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {
namespace {

Json AsJson(const PackReport& report) {
  Json json = {{"files", report.files},
               {"shards", report.shards},
               {"bytes", report.total.original},
               {"stored_bytes", report.total.stored},
               {"types", Json::object()}};
  for (const auto& [type, saving] : report.by_type) {
    json["types"][std::string(type)] = {{"bytes", saving.original}, {"stored_bytes", saving.stored}};
  }
  return json;
}

std::string Line(std::string_view type, const pack::Saving& saving) {
  const double share = static_cast<double>(saving.stored) / static_cast<double>(std::max<uint64_t>(saving.original, 1));
  return fmt::format("{:<10}{:>11} -> {:>10} {:>6.1f}%\n", type, HumanSize(saving.original), HumanSize(saving.stored),
                     100 * share);
}

}  // namespace

ExitStatus RunPack(const Arguments& arguments) {
  Runtime runtime(UncachedAndChecked(arguments.settings));
  PackReport report;
  RunJob("packing and reading back", runtime, [&](Job& job) {
    report = PackSource(arguments.source, arguments.settings.open, arguments.pack,
                        {arguments.destination, arguments.force}, runtime, job);
  });
  if (arguments.json) {
    Print(Indented(AsJson(report)));
    return kSuccess;
  }
  for (const auto& [type, saving] : report.by_type) Print(Line(type, saving));
  Print(Line("total", report.total));
  Print(fmt::format("{}: {} in {}, read back and checked\n", Printable(arguments.destination),
                    Counted(report.files, "file"), Counted(report.shards, "shard")));
  return kSuccess;
}

}  // namespace tensormount
