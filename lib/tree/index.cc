#include "tree/index.h"

#include <fmt/core.h>

#include <numeric>

#include "base/json.h"
#include "base/text.h"

namespace tensormount {
namespace {

Json Named(const std::string& name) {
  Json json = {{"name", name}};
  if (!IsUtf8(name)) json["name_hex"] = Hex(AsBytes(name));
  return json;
}

bool IsQuantised(const Tensor& tensor) { return tensor.dtype->kind == DType::Kind::kQuantised; }

Json Describe(const Tensor& tensor, const std::string& stem) {
  Json json = Named(tensor.name);
  json["path"] = "tensors/" + stem;
  json["dtype"] = tensor.dtype->name;
  json["shape"] = tensor.shape;
  json["bytes"] = tensor.data->size();
  json["integrity"] = NameOf(tensor.data->integrity());
  if (IsQuantised(tensor)) json["order"] = NameOf(tensor.order);
  if (tensor.multiplier) json["multiplier"] = *tensor.multiplier;
  return json;
}

Json Describe(const Skipped& skipped) {
  Json json = Named(skipped.name);
  json["reason"] = skipped.reason;
  if (!Violates(skipped, Need::kEveryWeight)) json["is_weight"] = false;
  return json;
}

Json Describe(const MetadataEntry& entry, const std::string& stem) {
  Json json = Named(entry.key);
  json["path"] = "metadata/" + stem;
  // The `extract` command can write this index to a folder, with the value in a file that the user may edit. When that
  // folder is opened as a model, "sha256" detects an edit, and "ends_with_newline" shows whether the original value had
  // a final newline.
  json["sha256"] = Hex(Sha256::Of(AsBytes(entry.value)));
  if (entry.value.ends_with('\n')) json["ends_with_newline"] = true;
  if (entry.describes_file) json["describes_file"] = true;
  if (!entry.type.empty()) json["type"] = entry.type;
  if (!entry.exact.empty()) json["exact_hex"] = Hex(AsBytes(entry.exact));
  return json;
}

void AppendList(std::string& out, size_t count, const std::function<Json(size_t)>& element) {
  out += '[';
  for (size_t index = 0; index < count; ++index) out += (index == 0 ? "\n  " : ",\n  ") + OneLine(element(index));
  out += count == 0 ? "]" : "\n]";
}

}  // namespace

std::string IndexJson(const Model& model, const NameTable& names, std::span<const uint32_t> selection,
                      std::span<const Digest> hashes) {
  std::string out = fmt::format(R"({{"version": 1, "format": {}, "tensors": )", OneLine(model.format));
  AppendList(out, selection.size(), [&](size_t i) {
    Json json = Describe(model.tensors[selection[i]], names[selection[i]]);
    if (!hashes.empty()) json["sha256"] = Hex(hashes[i]);
    return json;
  });
  out += R"(, "skipped": )";
  AppendList(out, model.skipped.size(), [&](size_t i) { return Describe(model.skipped[i]); });
  out += R"(, "metadata": )";
  const NameTable keys = NameTable::Of(model.metadata, &MetadataEntry::key);
  AppendList(out, keys.size(), [&](size_t i) { return Describe(model.metadata[i], keys[i]); });
  if (!model.configuration.changed.empty()) {
    Json names_of_files = Json::array();
    for (const auto& [name, data] : model.configuration.changed) names_of_files.push_back(name);
    out += R"(, "outdated": )" + OneLine(names_of_files);
  }
  out += "}\n";
  return out;
}

std::string IndexJson(const Model& model, const NameTable& names) {
  std::vector<uint32_t> all(model.tensors.size());
  std::iota(all.begin(), all.end(), 0);
  return IndexJson(model, names, all);
}

std::string IndexTsv(const Model& model, const NameTable& names) {
  std::string out = "# path\tdtype\tshape\tbytes\torder\tmultiplier\n";
  for (const uint32_t index : names.Sorted()) {
    const Tensor& tensor = model.tensors[index];
    out += fmt::format("tensors/{}\t{}\t{}\t{}\t{}\t{}\n", names[index], tensor.dtype->name, ShapeText(tensor.shape),
                       tensor.data->size(), NameOf(tensor.order),
                       tensor.multiplier ? fmt::format("{:.9g}", *tensor.multiplier) : "-");
  }
  return out;
}

}  // namespace tensormount
