#include "ops/pack_report.h"

#include "base/text.h"
#include "base/wording.h"

namespace tensormount {

Json AsJson(const PackReport& report) {
  Json json = {{"files", report.files},
               {"shards", report.shards},
               {"bytes", report.total.original},
               {"stored_bytes", report.total.stored},
               {"types", Json::object()},
               {"left_out", report.left_out},
               {"parity_bytes", report.parity_bytes},
               {"bases", report.bases},
               {"pin", Hex(report.pin)}};
  for (const auto& [type, saving] : report.by_type) {
    json["types"][std::string(type)] = {{"bytes", saving.original}, {"stored_bytes", saving.stored}};
  }
  return json;
}

void WarnOfDependencies(const PackReport& report, const Runtime& runtime) {
  if (!report.left_out.empty())
    runtime.Warn("the pack leaves out other revisions, and pipes, sockets and devices: " + Listed(report.left_out));
  if (!report.bases_elsewhere.empty()) {
    runtime.Warn("to read it, keep these beside it or name their folder with " +
                 std::string(runtime.options.wording(Term::kBasesOption)) + ": " + Listed(report.bases_elsewhere));
  }
  if (!report.plain_bases.empty()) {
    runtime.Warn("the pack cannot be read without these files, so do not change or delete them: " +
                 Listed(report.plain_bases));
  }
}

}  // namespace tensormount
