#include "formats/writer.h"

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"
#include "source/compose.h"

namespace tensormount {
namespace {

// Builds a JSON object by appending text. nlohmann::ordered_json would be too slow for many tensors, because each
// insertion takes linear time.
class ObjectText {
 public:
  void Add(const std::string& key, std::string_view json) {
    fmt::format_to(std::back_inserter(text_), "{}{}:{}", text_.empty() ? "" : ",", OneLine(key), json);
  }
  std::string Finish() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

std::string WhyUnsupportedInSafetensors(const Tensor& tensor) {
  if (!CodeOfType(kSafetensorsTypes, tensor.dtype)) return NoSuchType(tensor);
  if (!tensor.dtype->BytesFor(tensor.shape)) return "its tensors must end on a whole byte";
  if (!IsUtf8(tensor.name)) return "its names must be UTF-8";
  return tensor.name == "__metadata__" ? "it reserves that name" : "";
}

bool SafetensorsHolds(const MetadataEntry& entry) {
  return (!entry.describes_file || entry.key == "format") && IsUtf8(entry.key) && IsUtf8(entry.value);
}

void WriteSafetensors(const Model& model, const Output& output) {
  if (!output.shard_size) {
    output.WriteSingleFile(*SafetensorsFile(model.tensors, model.metadata));
    return;
  }
  const auto shards = GroupBySize(model.tensors, *output.shard_size);
  if (shards.size() <= 1) {
    output.WriteInSet("model.safetensors", *SafetensorsFile(model.tensors, model.metadata));
    return;
  }
  ObjectText weight_map;
  for (size_t index = 0; index < shards.size(); ++index) {
    const std::string name = fmt::format("model-{:05}-of-{:05}.safetensors", index + 1, shards.size());
    output.WriteInSet(name, *SafetensorsFile(shards[index], model.metadata));
    for (const Tensor& tensor : shards[index]) weight_map.Add(tensor.name, OneLine(name));
  }
  const std::string index = fmt::format("{{\"metadata\":{{\"total_size\":{}}},\"weight_map\":{}}}\n",
                                        model.tensor_bytes(), weight_map.Finish());
  output.CreateInSet("model.safetensors.index.json").Write(AsBytes(index));
}

}  // namespace

SourcePtr SafetensorsFile(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata,
                          bool keeps_empty_table) {
  ObjectText header;
  ObjectText strings;
  for (const MetadataEntry& entry : metadata) strings.Add(entry.key, OneLine(entry.value));
  if (!metadata.empty() || keeps_empty_table) header.Add("__metadata__", strings.Finish());

  // Write the tensors with the widest elements first. Since the header is padded to a multiple of 8 bytes, every tensor
  // is then aligned to its element size.
  std::vector<const Tensor*> ordered;
  for (const Tensor& tensor : tensors) ordered.push_back(&tensor);
  std::ranges::stable_sort(ordered, std::greater(), [](const Tensor* tensor) {
    return tensor->dtype->block_bytes / tensor->dtype->block_elements;
  });

  std::vector<SourcePtr> parts(1);
  uint64_t offset = 0;
  for (const Tensor* tensor : ordered) {
    header.Add(tensor->name, fmt::format(R"({{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor->dtype->name,
                                         fmt::join(tensor->shape, ","), offset, offset + tensor->data->size()));
    offset += tensor->data->size();
    parts.push_back(tensor->data);
  }
  std::string json = header.Finish();
  json.resize(RoundUp(json.size(), 8), ' ');
  std::string length;
  Append<uint64_t>(length, json.size());
  parts.front() = Literal(length + json);
  return Concat(std::move(parts));
}

const Writer kSafetensorsWriter = {
    "safetensors",
    ".safetensors",
    Writer::Sets::kOnRequest,
    false,
    WhyUnsupportedInSafetensors,
    SafetensorsHolds,
    WriteSafetensors,
    {"model.safetensors", "model.safetensors.index.json", "model-[0-9]*[0-9]-of-[0-9]*[0-9].safetensors"}};

}  // namespace tensormount
