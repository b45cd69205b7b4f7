#include "ops/diff.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {
namespace {

std::string_view ChangeOf(bool in_a, bool in_b) { return !in_a ? "added" : !in_b ? "removed" : "changed"; }

Json Describe(const Tensor* tensor) {
  return tensor == nullptr ? Json() : Json{{"dtype", tensor->dtype->name}, {"shape", tensor->shape}};
}

Json AsJson(const Differences& found) {
  Json json = {{"equal", found.empty()},
               {"equal_tensors", found.equal},
               {"tensors", Json::array()},
               {"metadata", Json::array()}};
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
  const auto shown = [](const std::optional<std::string>& value) {
    return !value ? "(absent)" : value->size() > 40 ? HumanSize(value->size()) : Quoted(*value);
  };
  for (const MetadataDifference& entry : found.metadata) {
    Print(fmt::format("metadata {}: {} -> {}\n", Quoted(entry.key), shown(entry.a), shown(entry.b)));
  }
  const auto lacking = [&](const Tensor* TensorDifference::*side) {
    return std::ranges::count(found.tensors, nullptr, side);
  };
  Print(found.empty()
            ? fmt::format("the models are equal: {}\n", Counted(found.equal, "tensor"))
            : fmt::format("{} equal, {} changed, {} added, {} removed; {} changed\n", Counted(found.equal, "tensor"),
                          found.matched - found.equal, lacking(&TensorDifference::a), lacking(&TensorDifference::b),
                          Counted(found.metadata.size(), "metadata key")));
}

}  // namespace

ExitStatus RunDiff(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const auto a = OpenTensors(arguments.source, arguments.settings, runtime);
  const auto b = OpenTensors(arguments.other, arguments.settings, runtime);
  for (const Model* model : {a.get(), b.get()}) RequireUndamaged(*model);
  Differences found;
  RunJob("comparing", runtime, [&](Job& job) { found = Diff(*a, *b, arguments.glob, arguments.diff, runtime, job); });
  if (arguments.glob != "*" && found.equal + found.tensors.size() == 0) {
    throw UsageError(arguments.glob, "no tensor matches", "check it with `ls`");
  }
  if (arguments.json) {
    Print(Indented(AsJson(found)));
  } else {
    PrintAsText(found);
  }
  if (found.matched == 0 && !found.tensors.empty()) {
    const std::string prefix = SuggestPrefix(*a, *b);
    LogNote("no names match; " +
            (prefix.empty() ? "-o strip_prefix= removes a wrapper's prefix" : "try -o strip_prefix=" + prefix));
  }
  return found.empty() ? kSuccess : kCheckFailed;
}

}  // namespace tensormount
