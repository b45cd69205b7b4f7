#include <fmt/format.h>

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {
namespace {

struct Tally {
  uint64_t tensors = 0;
  uint64_t parameters = 0;
  uint64_t bytes = 0;

  void Add(const Tensor& tensor) {
    ++tensors;
    parameters += tensor.element_count();
    bytes += tensor.data->size();
  }
  Json ToJson() const { return {{"tensors", tensors}, {"parameters", parameters}, {"bytes", bytes}}; }
};

struct Summary {
  Tally all;
  std::map<std::string_view, Tally> by_type;
  std::map<std::string_view, uint64_t> by_integrity;
  uint64_t stored_bytes = 0;
};

Summary Summarise(const Model& model) {
  Summary summary;
  for (const Tensor& tensor : model.tensors) {
    summary.all.Add(tensor);
    summary.by_type[tensor.dtype->name].Add(tensor);
    ++summary.by_integrity[NameOf(tensor.data->integrity())];
  }
  for (const ModelFile& file : model.files) summary.stored_bytes += file.size;
  return summary;
}

Json AsJson(const Model& model, const Summary& summary) {
  Json json = {{"format", model.format}, {"files", Json::array()}, {"stored_bytes", summary.stored_bytes}};
  for (const ModelFile& file : model.files) json["files"].push_back({{"name", file.name}, {"bytes", file.size}});
  json.update(summary.all.ToJson());
  json["types"] = json["integrity"] = Json::object();
  for (const auto& [name, tally] : summary.by_type) json["types"][std::string(name)] = tally.ToJson();
  for (const auto& [name, count] : summary.by_integrity) json["integrity"][std::string(name)] = count;
  if (model.failure) json["error"] = model.FailureText();
  json["file_checks"] = model.checks.size();
  json["metadata"] = json["skipped"] = Json::array();
  for (const MetadataEntry& entry : model.metadata) json["metadata"].push_back(entry.key);
  for (const Skipped& skipped : model.skipped) {
    json["skipped"].push_back({{"name", skipped.name}, {"reason", skipped.reason}});
  }
  return json;
}

std::string AsText(const Model& model, const Summary& summary) {
  std::string text;
  // Later lines of a list have no label.
  auto line = [&, last = std::string_view()](std::string_view label, const std::string& value) mutable {
    text += fmt::format("{:<12}{}\n", std::exchange(last, label) == label ? "" : label, Printable(value));
  };

  line("source", model.files.front().name);
  line("format", model.failure ? "none: " + model.FailureText() : model.format);
  line("stored", fmt::format("{} in {}", HumanSize(summary.stored_bytes), Counted(model.files.size(), "file")));
  line("tensors", fmt::format("{}, {}", summary.all.tensors, HumanSize(summary.all.bytes)));
  line("parameters", fmt::to_string(fmt::group_digits(summary.all.parameters)));
  for (const auto& [name, tally] : summary.by_type) {
    line("types", fmt::format("{}: {}, {}", name, Counted(tally.tensors, "tensor"), HumanSize(tally.bytes)));
  }
  for (const auto& [name, count] : summary.by_integrity) {
    line("checks", fmt::format("{}: {}", name, Counted(count, "tensor")));
  }
  if (!model.checks.empty()) {
    line("checks", Counted(model.checks.size(), "whole-file checksum") + ", which only `verify` tests");
  }
  line("metadata", Counted(model.metadata.size(), "key"));
  for (const Skipped& skipped : model.skipped) line("skipped", Quoted(skipped.name) + ": " + skipped.reason);
  return text;
}

}  // namespace

ExitStatus RunInfo(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const auto model = OpenSource(arguments.source, arguments.settings, runtime);
  const Summary summary = Summarise(*model);
  Print(arguments.json ? Indented(AsJson(*model, summary)) : AsText(*model, summary));
  return kSuccess;
}

}  // namespace tensormount
