#include <fmt/format.h>

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "derive/dequantize/dequantize.h"
#include "model/tensor_names.h"
#include "open/shrunk_path.h"
#include "pack/read/plain_base.h"
#include "store/find_stores.h"
#include "store/shrunk_folder.h"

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
  std::vector<std::pair<std::string, TensorTally>> by_module;  // The largest first.
  std::map<std::string_view, uint64_t> by_integrity;
  derive::Quantisation quantisation;
  uint64_t stored_bytes = 0;
  size_t file_checks = 0;
  std::set<std::string> shrunk_files;
};

std::set<std::string> ShrunkFilesOf(const Provenance& provenance) {
  std::set<std::string> shrunk;
  if (provenance.storage != Provenance::Storage::kPlainFiles) return shrunk;
  const std::map<Path, Path> mounted = store::ShrunkFolder::Mounted();
  for (const ModelFile& file : provenance.files) {
    if (file.disk_path().empty()) break;
    const auto place = store::FindShrunkFolder(file.disk_path(), store::NamedStore({}), mounted);
    if (!place) break;  // This file is not in a shrunk folder, so the model's other files are not either.
    if (store::HeldFile::KeyAt(place->beneath())) shrunk.insert(file.name);
  }
  return shrunk;
}

Summary Summarise(const Opened& opened) {
  const Model& model = opened.Inspect().model;
  Summary summary{.quantisation = derive::QuantisationOf(model), .shrunk_files = ShrunkFilesOf(opened.provenance())};
  std::map<std::string, TensorTally> by_module;
  for (const Tensor& tensor : model.tensors) {
    summary.all.Add(tensor);
    summary.by_type[tensor.dtype->name].Add(tensor);
    by_module[FoldedModuleOf(tensor.name)].Add(tensor);
    ++summary.by_integrity[NameOf(tensor.data->integrity())];
  }
  summary.by_module.assign(by_module.begin(), by_module.end());
  std::ranges::stable_sort(summary.by_module, std::greater(), [](const auto& one) { return one.second.parameters; });
  for (const ModelFile& file : opened.provenance().files) summary.stored_bytes += file.size;
  summary.file_checks = model.checks.size() + opened.provenance().checks.size();
  return summary;
}

Json AsJson(const Opened& opened, const Summary& summary) {
  const auto [model, failure, exception] = opened.Inspect();
  Json json = {{"format", model.format}, {"files", Json::array()}, {"stored_bytes", summary.stored_bytes}};
  for (const ModelFile& file : opened.provenance().files)
    json["files"].push_back({{"name", file.name}, {"bytes", file.size}});
  if (!summary.shrunk_files.empty()) json["shrunk_files"] = summary.shrunk_files;
  json.update(summary.all.ToJson());
  json["types"] = json["integrity"] = Json::object();
  for (const auto& [name, tally] : summary.by_type) json["types"][std::string(name)] = tally.ToJson();
  for (const auto& [name, count] : summary.by_integrity) json["integrity"][std::string(name)] = count;
  json["modules"] = Json::array();
  for (const auto& [name, tally] : summary.by_module)
    json["modules"].emplace_back(Json{{"name", name}}).update(tally.ToJson());
  json["quantisation"] = summary.quantisation.scheme.empty() ? Json() : Json(summary.quantisation.scheme);
  if (exception) json["error"] = failure;
  json["bases"] = opened.provenance().bases;
  json["base_files"] = Json::array();
  for (const auto& [record, place, plain] : opened.provenance().base_files) {
    const bool is_on_hub = pack::IsOnHub(record);
    json["base_files"].push_back({{"path", record.path},
                                  {"sha256", Hex(record.sha256)},
                                  {"bytes", record.size},
                                  {"repository", is_on_hub ? Json(record.plain->repository) : Json()},
                                  {"revision", is_on_hub ? Json(record.plain->revision) : Json()},
                                  {"found", place}});
  }
  json["parity"] = opened.provenance().parity;
  json["pin"] = opened.provenance().pin ? Json(Hex(*opened.provenance().pin)) : Json();
  json["file_checks"] = summary.file_checks;
  json["metadata"] = json["skipped"] = Json::array();
  for (const MetadataEntry& entry : model.metadata) json["metadata"].push_back(entry.key);
  for (const Skipped& skipped : model.skipped) {
    json["skipped"].push_back({{"name", skipped.name}, {"reason", skipped.reason}});
  }
  return json;
}

std::vector<std::string> ModuleLines(const Summary& summary) {
  constexpr size_t kMaxLines = 16;
  const size_t width = fmt::formatted_size("{}", fmt::group_digits(summary.all.parameters));
  std::vector<std::string> lines;
  for (const auto& [name, tally] : std::span(summary.by_module).first(std::min(summary.by_module.size(), kMaxLines))) {
    const double share =
        static_cast<double>(tally.parameters) / static_cast<double>(std::max<uint64_t>(summary.all.parameters, 1));
    lines.push_back(fmt::format("{:>{}} {:5.1f}%  {} ({})", fmt::to_string(fmt::group_digits(tally.parameters)), width,
                                100 * share, name, Counted(tally.tensors, "tensor")));
  }
  if (summary.by_module.size() > kMaxLines) {
    lines.push_back(fmt::format("and {} more, which --json lists", summary.by_module.size() - kMaxLines));
  }
  return lines;
}

// A pack can store differences from another file, `base`. Returns " (hf://...)" if `base` was downloaded from the
// Hugging Face Hub, and otherwise an empty string.
std::string OriginOf(const std::string& base, const Provenance& provenance) {
  const auto found = std::ranges::find(provenance.base_files, base, &pack::FoundBase::place);
  if (found == provenance.base_files.end() || !found->plain || !pack::IsOnHub(found->record)) return "";
  const pack::Manifest::PlainFile& origin = found->record.plain.value();
  return fmt::format(" (hf://{}@{}/{})", origin.repository, origin.revision, found->record.path);
}

std::string AsText(const Opened& opened, const Summary& summary) {
  const auto [model, failure, exception] = opened.Inspect();
  std::string text;
  // Adds one line. Omits the label if the previous line has the same label.
  auto line = [&, last = std::string_view()](std::string_view label, const std::string& value) mutable {
    text += fmt::format("{:<12}{}\n", label == last ? "" : label, Printable(value));
    last = label;
  };

  line("source", opened.provenance().files.front().name);
  line("format", exception ? "none: " + failure : model.format);
  line("stored",
       fmt::format("{} in {}", HumanSize(summary.stored_bytes), Counted(opened.provenance().files.size(), "file")));
  if (!summary.shrunk_files.empty())
    line("shrunk", Counted(summary.shrunk_files.size(), "file") + ", read from the packs of a store");
  for (const std::string& base : opened.provenance().bases)
    line("depends on", base + OriginOf(base, opened.provenance()));
  if (opened.provenance().parity > 0) line("parity", fmt::format("{}%", opened.provenance().parity));
  if (opened.provenance().pin) line("pin", Hex(*opened.provenance().pin));
  line("tensors", fmt::format("{}, {}", summary.all.tensors, HumanSize(summary.all.bytes)));
  line("parameters", fmt::to_string(fmt::group_digits(summary.all.parameters)));
  if (const auto& [scheme, has_codes] = summary.quantisation; !scheme.empty()) {
    line("quantised",
         scheme +
             (has_codes ? ", so the counts are of quantised values and scales; -o dequantize gives the weights" : ""));
  }
  for (const auto& [name, tally] : summary.by_type) {
    line("types", fmt::format("{}: {}, {}, {} parameters", name, Counted(tally.tensors, "tensor"),
                              HumanSize(tally.bytes), fmt::group_digits(tally.parameters)));
  }
  for (const std::string& module : ModuleLines(summary)) line("modules", module);
  for (const auto& [name, count] : summary.by_integrity) {
    line("checks", fmt::format("{}: {}", name, Counted(count, "tensor")));
  }
  if (summary.file_checks > 0) {
    line("checks", Counted(summary.file_checks, "more check") + " outside the tensors, which only `verify` runs");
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
