#include "ops/verify.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {
namespace {

std::string Describe(const Damage& damage) {
  std::vector<std::string> names;
  for (const std::string& file : damage.files) names.push_back("file " + Quoted(file));
  for (const std::string& tensor : damage.tensors) names.push_back("tensor " + Quoted(tensor));
  return names.empty() ? damage.message : fmt::format("{} (it touches {})", damage.message, fmt::join(names, ", "));
}

// Says plainly when there was nothing to check against.
std::string Verdict(const Model& model, size_t unchecked) {
  const std::string read = fmt::format("{}: {} ({})", Printable(model.files.front().name),
                                       Counted(model.tensors.size(), "tensor"), HumanSize(model.tensor_bytes()));
  if (unchecked == 0) return read + " passed every check\n";
  if (unchecked < model.tensors.size()) {
    return fmt::format("{} read without error, but {} have no checksum\n", read, unchecked);
  }
  return read + " read without error, but they have no checksums: only the structure was checked\n";
}

}  // namespace

ExitStatus RunVerify(const Arguments& arguments) {
  RuntimeOptions options = arguments.settings.runtime;
  options.cache.folder.reset();  // Opening checks things too.
  options.verify = true;
  Runtime runtime(options);
  const auto model = OpenSource(arguments.source, arguments.settings, runtime);
  std::vector<Damage> found;
  RunJob("verifying", runtime, [&](Job& job) { found = Verify(*model, job); });

  for (const Damage& damage : found) LogError(Describe(damage));
  if (found.empty()) WarnOfSkipped(*model);
  const size_t unchecked = std::ranges::count_if(model->tensors, [](const Tensor& tensor) {
    return tensor.data->size() > 0 && tensor.data->integrity() == Integrity::kNone;
  });
  if (arguments.json) {
    Json json = {{"ok", found.empty()},
                 {"tensors", model->tensors.size()},
                 {"bytes", model->tensor_bytes()},
                 {"unchecked_tensors", unchecked},
                 {"damage", Json::array()}};
    for (const Damage& damage : found) {
      json["damage"].push_back({{"message", damage.message}, {"tensors", damage.tensors}, {"files", damage.files}});
    }
    Print(Indented(json));
  } else if (found.empty()) {
    Print(Verdict(*model, unchecked));
  }
  return found.empty() ? kSuccess : kCheckFailed;
}

}  // namespace tensormount
