#include <fmt/format.h>

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"

namespace tensormount {
namespace {

struct InfoArguments {
  SourceArgument source;
  bool json = false;
};

struct TensorTally {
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
  TensorTally all;
  std::map<std::string_view, TensorTally> by_type;
  std::map<std::string_view, uint64_t> by_integrity;
  uint64_t stored_bytes = 0;
  size_t file_checks = 0;
};

Summary Summarise(const Opened& opened) {
  const Model& model = opened.Inspect().model;
  Summary summary;
  for (const Tensor& tensor : model.tensors) {
    summary.all.Add(tensor);
    summary.by_type[tensor.dtype->name].Add(tensor);
    ++summary.by_integrity[NameOf(tensor.data->integrity())];
  }
  for (const ModelFile& file : opened.provenance().files) summary.stored_bytes += file.size;
  summary.file_checks = model.checks.size() + opened.provenance().checks.size();
  return summary;
}

Json AsJson(const Opened& opened, const Summary& summary) {
  const auto [model, failure, exception] = opened.Inspect();
  Json json = {{"format", model.format}, {"files", Json::array()}, {"stored_bytes", summary.stored_bytes}};
  for (const ModelFile& file : opened.provenance().files)
    json["files"].push_back({{"name", file.name}, {"bytes", file.size}});
  json.update(summary.all.ToJson());
  json["types"] = json["integrity"] = Json::object();
  for (const auto& [name, tally] : summary.by_type) json["types"][std::string(name)] = tally.ToJson();
  for (const auto& [name, count] : summary.by_integrity) json["integrity"][std::string(name)] = count;
  if (exception) json["error"] = failure;
  json["bases"] = opened.provenance().bases;
  json["parity"] = opened.provenance().parity;
  json["file_checks"] = summary.file_checks;
  json["metadata"] = json["skipped"] = Json::array();
  for (const MetadataEntry& entry : model.metadata) json["metadata"].push_back(entry.key);
  for (const Skipped& skipped : model.skipped) {
    json["skipped"].push_back({{"name", skipped.name}, {"reason", skipped.reason}});
  }
  return json;
}

std::string AsText(const Opened& opened, const Summary& summary) {
  const auto [model, failure, exception] = opened.Inspect();
  std::string text;
  // Later lines of a list have no label.
  auto line = [&, last = std::string_view()](std::string_view label, const std::string& value) mutable {
    text += fmt::format("{:<12}{}\n", std::exchange(last, label) == label ? "" : label, Printable(value));
  };

  line("source", opened.provenance().files.front().name);
  line("format", exception ? "none: " + failure : model.format);
  line("stored",
       fmt::format("{} in {}", HumanSize(summary.stored_bytes), Counted(opened.provenance().files.size(), "file")));
  for (const std::string& base : opened.provenance().bases) line("depends on", base);
  if (opened.provenance().parity > 0) line("parity", fmt::format("{}%", opened.provenance().parity));
  line("tensors", fmt::format("{}, {}", summary.all.tensors, HumanSize(summary.all.bytes)));
  line("parameters", fmt::to_string(fmt::group_digits(summary.all.parameters)));
  for (const auto& [name, tally] : summary.by_type) {
    line("types", fmt::format("{}: {}, {}", name, Counted(tally.tensors, "tensor"), HumanSize(tally.bytes)));
  }
  for (const auto& [name, count] : summary.by_integrity) {
    line("checks", fmt::format("{}: {}", name, Counted(count, "tensor")));
  }
  if (summary.file_checks > 0) {
    line("checks", Counted(summary.file_checks, "whole-file checksum") + ", which only `verify` tests");
  }
  line("metadata", Counted(model.metadata.size(), "key"));
  for (const Skipped& skipped : model.skipped) line("skipped", Quoted(skipped.name) + ": " + skipped.reason);
  return text;
}

ExitStatus RunInfo(const InfoArguments& arguments) {
  const Session session(arguments.source, Purpose::kRead);
  const OpenedPtr opened = session.Open();
  const Summary summary = Summarise(*opened);
  Print(arguments.json ? Indented(AsJson(*opened, summary)) : AsText(*opened, summary));
  return kSuccess;
}

}  // namespace

Action DeclareInfo(CLI::App& command) {
  const auto arguments = std::make_shared<InfoArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  return [arguments] { return RunInfo(*arguments); };
}

}  // namespace tensormount
