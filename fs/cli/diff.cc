#include "ops/diff.h"

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "model/tensor_names.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct DiffArguments {
  SourceArgument source;
  std::string other;
  std::vector<std::string> left_options;
  std::vector<std::string> right_options;
  std::string glob = "*";
  DiffOptions options;
  bool json = false;
};

std::string_view ChangeOf(bool in_a, bool in_b) { return !in_a ? "added" : !in_b ? "removed" : "changed"; }

Json Describe(const Tensor* tensor) {
  return tensor == nullptr ? Json() : Json{{"dtype", tensor->dtype->name}, {"shape", tensor->shape}};
}

// Sums up the differing tensors of one module across all layers, such as "layers.*.mlp.up".
struct ModuleDifference {
  std::string name;
  uint64_t tensors = 0;
  std::optional<double> largest_relative_error;  // Absent if no values could be compared.
};

// Groups the differing tensors by module. The module with the largest error comes first.
std::vector<ModuleDifference> SumUpByModule(const Differences& found) {
  std::map<std::string, ModuleDifference> by_name;
  for (const TensorDifference& pair : found.tensors) {
    const std::string name = FoldedModuleOf(pair.name());
    ModuleDifference& module = by_name.try_emplace(name, ModuleDifference{name}).first->second;
    ++module.tensors;
    if (!pair.values) continue;
    const double error = pair.values->relative_error();
    module.largest_relative_error =
        std::max(module.largest_relative_error.value_or(0), std::isnan(error) ? HUGE_VAL : error);
  }
  std::vector<ModuleDifference> modules;
  for (const auto& [name, module] : by_name) modules.push_back(module);
  std::ranges::stable_sort(modules, std::greater(), &ModuleDifference::largest_relative_error);
  return modules;
}

void PrintModules(const Differences& found) {
  const std::vector<ModuleDifference> modules = SumUpByModule(found);
  // With one tensor in each module, this table would only repeat the table of tensors.
  if (modules.size() == found.tensors.size()) return;
  TextTable table({{"MODULE"}, {"TENSORS", TextTable::Align::kRight}, {"LARGEST RELATIVE", TextTable::Align::kRight}});
  if (!table.is_for_terminal()) return;  // In piped output, a script would mistake these rows for tensor rows.
  for (const auto& [name, tensors, error] : modules)
    table.Add({name, std::to_string(tensors), error ? fmt::format("{:.3g}", *error) : "-"});
  Print("\n");
  table.Print();
}

Json AsJson(const Differences& found) {
  Json json = {{"equal", found.empty()},    {"equal_tensors", found.equal}, {"tensors", Json::array()},
               {"metadata", Json::array()}, {"files", Json::array()},       {"not_compared", Json::array()}};
  for (const FileDifference& file : found.files)
    json["files"].push_back({{"name", file.name}, {"change", ChangeOf(file.in_a, file.in_b)}, {"keys", file.keys}});
  for (const Skipped& one : found.not_compared)
    json["not_compared"].push_back({{"name", one.name}, {"reason", one.reason}});
  for (const TensorDifference& pair : found.tensors) {
    Json& entry = json["tensors"].emplace_back(Json{{"name", pair.name()},
                                                    {"change", ChangeOf(pair.a != nullptr, pair.b != nullptr)},
                                                    {"a", Describe(pair.a)},
                                                    {"b", Describe(pair.b)}});
    if (!pair.undecodable.empty()) entry["not_compared"] = pair.undecodable;
    if (!pair.values) continue;
    entry["values"] = {{"differing", pair.values->differing},
                       {"share", pair.values->share()},
                       {"max_abs_difference", pair.values->largest},
                       {"relative_error", pair.values->relative_error()}};
  }
  json["modules"] = Json::array();
  for (const auto& [name, tensors, error] : SumUpByModule(found))
    json["modules"].push_back(
        {{"name", name}, {"tensors", tensors}, {"largest_relative_error", error ? Json(*error) : Json()}});
  const auto text = [](const std::optional<std::string>& value) { return value ? Json(*value) : Json(); };
  for (const MetadataDifference& entry : found.metadata) {
    json["metadata"].push_back({{"key", entry.key}, {"a", text(entry.a)}, {"b", text(entry.b)}});
  }
  return json;
}

std::string WhatChanged(const TensorDifference& pair) {
  if (pair.a == nullptr || pair.b == nullptr) return std::string(ChangeOf(pair.a != nullptr, pair.b != nullptr));
  std::vector<std::string> changes;
  if (pair.shape_changed) changes.push_back(ShapeText(pair.a->shape) + " -> " + ShapeText(pair.b->shape));
  if (pair.dtype_changed) changes.push_back(fmt::format("{} -> {}", pair.a->dtype->name, pair.b->dtype->name));
  if (!pair.undecodable.empty()) changes.emplace_back("bytes (not decodable)");
  return changes.empty() ? "values" : fmt::to_string(fmt::join(changes, ", "));
}

void PrintAsText(const Differences& found) {
  using enum TextTable::Align;
  TextTable table({{"NAME"}, {"CHANGE"}, {"ELEMENTS", kRight}, {"MAX ABS", kRight}, {"RELATIVE", kRight}});
  for (const TensorDifference& pair : found.tensors) {
    const ValueDifference values = pair.values.value_or(ValueDifference{.count = 1});
    const auto cell = [&](double number, const char* unit = "") {
      return pair.values ? fmt::format("{:.3g}{}", number, unit) : "-";
    };
    table.Add({pair.name(), WhatChanged(pair), cell(100 * values.share(), "%"), cell(values.largest),
               cell(values.relative_error())});
  }
  table.Print();
  PrintModules(found);
  const auto shown = [](const std::optional<std::string>& value) {
    return !value ? "(absent)" : value->size() > 40 ? HumanSize(value->size()) : Quoted(*value);
  };
  for (const MetadataDifference& entry : found.metadata) {
    Print(fmt::format("metadata {}: {} -> {}\n", Quoted(entry.key), shown(entry.a), shown(entry.b)));
  }
  for (const FileDifference& file : found.files) {
    Print(fmt::format("{}: {}{}\n", file.name, ChangeOf(file.in_a, file.in_b),
                      file.keys.empty() ? "" : " in " + ListedInQuotes(file.keys)));
  }
  for (const Skipped& one : found.not_compared)
    Print(fmt::format("not compared: {} ({})\n", Quoted(one.name), Printable(one.reason)));
  const auto lacking = [&](const Tensor* TensorDifference::*side) {
    return std::ranges::count(found.tensors, nullptr, side);
  };
  Print(
      found.empty()
          ? fmt::format("the models are equal: {}\n", Counted(found.equal, "tensor"))
          : fmt::format("{} equal, {} changed, {} added, {} removed; {} changed{}\n", Counted(found.equal, "tensor"),
                        found.matched - found.equal, lacking(&TensorDifference::a), lacking(&TensorDifference::b),
                        Counted(found.metadata.size(), "metadata key") +
                            (found.files.empty() ? "" : " and " + Counted(found.files.size(), "file")),
                        found.not_compared.empty() ? "" : fmt::format("; {} not compared", found.not_compared.size())));
}

ExitStatus RunDiff(const DiffArguments& arguments) {
  const auto side = [&](const std::string& source, std::vector<std::string> lists) {
    lists.insert(lists.begin(), arguments.source.option_lists.begin(), arguments.source.option_lists.end());
    return Session({source, lists}, Purpose::kCompare);
  };
  const Session left = side(arguments.source.text, arguments.left_options);
  const Session right = side(arguments.other, arguments.right_options);
  const OpenedPtr a = left.OpenTensors();
  const OpenedPtr b = right.OpenTensors();
  Differences found;
  left.RunJob("comparing",
              [&](Job& job) { found = Diff(*a, *b, arguments.glob, arguments.options, left.runtime(), job); });
  if (found.equal + found.tensors.size() + found.not_compared.size() == 0)
    RequireMatchingTensor(a->model(Need::kWhateverIsThere), arguments.glob);
  if (found.paired) LogNote("the GGUF's tensors are given the Hub model's names and order of rows");
  const std::array codes = {WarnIfQuantised(*a, left.runtime(), "this compares"),
                            WarnIfQuantised(*b, right.runtime(), "this compares")};
  if (arguments.json) {
    Json json = AsJson(found);
    if (!codes[0].empty()) json["a_codes_of"] = codes[0];
    if (!codes[1].empty()) json["b_codes_of"] = codes[1];
    Print(Indented(json));
  } else {
    PrintAsText(found);
  }
  if (found.matched == 0 && !found.tensors.empty()) {
    const std::string prefix = SuggestPrefix(a->model(Need::kNothingLost), b->model(Need::kNothingLost));
    LogNote("no names match; " +
            (prefix.empty() ? "-o strip_prefix= removes a wrapper's prefix" : "try -o strip_prefix=" + prefix));
  }
  return found.empty() ? kSuccess : kCheckFailed;
}

}  // namespace

Action DeclareDiff(CLI::App& command) {
  const auto arguments = std::make_shared<DiffArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  DiffOptions& options = arguments->options;
  command.add_option("OTHER", arguments->other, "The model to compare it with")->required();
  AddGlob(command, arguments->glob);
  AddOptionList(command, "--left", arguments->left_options, "Options as for -o, for SOURCE only");
  AddOptionList(command, "--right", arguments->right_options, "Options as for -o, for OTHER only");
  command.add_option("--atol", options.atol, "Count values as equal if they differ by at most this")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--rtol", options.rtol, "Also allow this fraction of the first model's value")
      ->check(CLI::NonNegativeNumber);
  AddChoice(command, "--sort", options.sort_by_error, {{"name", false}, {"error", true}}, "The order of the tensors");
  command.add_flag("--ignore-metadata", options.ignore_metadata,
                   "Compare only tensors, and no metadata or configuration");
  command.add_flag("--ignore-dtype", options.ignore_dtype, "Compare only the values of tensors whose types differ");
  return [arguments] { return RunDiff(*arguments); };
}

}  // namespace tensormount
