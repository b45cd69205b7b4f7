#include "ops/verify.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"
#include "ops/originals.h"

namespace tensormount {
namespace {

std::string Describe(const Damage& damage) {
  std::vector<std::string> names;
  for (const std::string& file : damage.files) names.push_back("file " + Quoted(file));
  for (const std::string& tensor : damage.tensors) names.push_back("tensor " + Quoted(tensor));
  return names.empty() ? damage.message : fmt::format("{} (it touches {})", damage.message, fmt::join(names, ", "));
}

std::vector<Damage> FindDamage(const Model& model, const Arguments& arguments, Runtime& runtime, Job& job) {
  if (arguments.against.empty()) return Verify(model, job);
  if (model.origin != Model::Origin::kPack) {
    throw UsageError("--against", "it compares a pack with its originals", "use `diff` for two models");
  }
  const Originals originals = ListOriginals(arguments.against, {}, arguments.pack.excluded, runtime);
  std::vector<Damage> found = Verify(model, job);
  std::ranges::move(CompareWithOriginals(*model.originals, originals, job), std::back_inserter(found));
  return found;
}

// Says plainly when there was nothing to check against.
std::string Verdict(const Model& model, size_t unchecked) {
  if (model.failure) return Printable(model.files.front().name) + ": its files passed every check\n";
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
  Runtime runtime(UncachedAndChecked(arguments.settings));
  const auto model = OpenSource(arguments.source, arguments.settings, runtime);
  std::vector<Damage> found;
  RunJob("verifying", runtime, [&](Job& job) { found = FindDamage(*model, arguments, runtime, job); });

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
    if (!arguments.against.empty()) {
      Print(Printable(remote::Redacted(arguments.against)) + ": every file is in the pack, byte for byte\n");
    }
  }
  return found.empty() ? kSuccess : kCheckFailed;
}

}  // namespace tensormount
