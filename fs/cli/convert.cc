#include "ops/convert.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {
namespace {

void WarnOfLeftOut(const std::vector<std::string>& keys, std::string_view format) {
  constexpr size_t kMostShown = 5;
  if (keys.empty()) return;
  std::vector<std::string> shown;
  std::ranges::transform(std::span(keys).first(std::min(keys.size(), kMostShown)), std::back_inserter(shown), Quoted);
  LogWarning(fmt::format("{} cannot hold {}: {}{}", format, Counted(keys.size(), "metadata key"),
                         fmt::join(shown, ", "), keys.size() > kMostShown ? ", ..." : ""));
}

}  // namespace

ExitStatus RunConvert(const Arguments& arguments) {
  const std::string_view format = arguments.convert.writer->name;
  RequireWritable(arguments.convert);  // Before the source is opened, which can take long.
  Runtime runtime(arguments.settings.runtime);
  const auto model = OpenSource(arguments.source, arguments.settings, runtime);
  if (model->failure) std::rethrow_exception(model->failure);
  std::vector<std::string> left_out;
  RunJob("converting", runtime, [&](Job& job) {
    left_out = ConvertModel(*model, arguments.convert, DestinationOf(arguments, *model), runtime, job);
  });
  WarnOfSkipped(*model);
  WarnOfLeftOut(left_out, format);
  Print(arguments.json ? Indented({{"destination", arguments.destination},
                                   {"format", format},
                                   {"tensors", model->tensors.size()},
                                   {"metadata_left_out", left_out}})
                       : fmt::format("{}: wrote {} as {}\n", Printable(arguments.destination),
                                     Counted(model->tensors.size(), "tensor"), format));
  return kSuccess;
}

}  // namespace tensormount
