// Writes little-endian GGUF version 3. The data is ordered and padded as ggml itself does it, because ggml reads no
// other layout.
#include "formats/gguf/writer.h"

#include <unordered_set>

#include "base/text.h"
#include "formats/gguf/ggml_types.h"
#include "formats/gguf/metadata.h"
#include "formats/writer.h"
#include "source/compose.h"

namespace tensormount {
namespace {

std::string WhyUnsupportedInGguf(const Tensor& tensor) { return ggml::IdOf(*tensor.dtype) ? "" : NoSuchType(tensor); }

bool GgufHolds(const MetadataEntry& entry) {
  if (entry.key != gguf::kAlignmentKey)
    return !entry.describes_file && !entry.key.empty() && !entry.key.starts_with("split.");
  const uint64_t alignment = ParseWhole(entry.value).value_or(0);
  return entry.type == "u32" && std::has_single_bit(alignment) && alignment <= kMiB;
}

std::vector<std::string> GgufCautions(const Model& model) {
  constexpr size_t kLongestName = 63;
  std::vector<std::string> cautions;
  const auto too_long =
      std::ranges::find_if(model.tensors, [](const Tensor& one) { return one.name.size() > kLongestName; });
  if (too_long != model.tensors.end()) {
    cautions.push_back("ggml cannot load a name as long as " + Quoted(too_long->name));
  }
  const auto architecture = std::ranges::find(model.metadata, "general.architecture", &MetadataEntry::key);
  if (architecture != model.metadata.end() && architecture->type.empty()) {
    cautions.emplace_back(
        "the source does not keep the types of a GGUF's metadata, so all of it becomes text, which llama.cpp refuses");
  }
  return cautions;
}

void WriteGguf(const Model& model, const Output& output) {
  output.WriteSingleFile(*GgufFile(model.tensors, model.metadata));
}

}  // namespace

SourcePtr GgufFile(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata) {
  std::string header = "GGUF";
  Append<uint32_t>(header, 3);
  Append<uint64_t>(header, tensors.size());
  const size_t count_at = header.size();
  Append<uint64_t>(header, 0);
  uint64_t alignment = gguf::kDefaultAlignment;
  std::unordered_set<std::string_view> keys;
  for (const MetadataEntry& entry : metadata) {
    if (!GgufHolds(entry) || !keys.insert(entry.key).second) continue;
    if (entry.key == gguf::kAlignmentKey) alignment = ParseWhole(entry.value).value();
    gguf::AppendString(header, entry.key);
    header += gguf::Encode(entry).value();
  }
  StoreAt<uint64_t>(header.data() + count_at, keys.size());

  std::vector<SourcePtr> parts(1);
  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    gguf::AppendString(header, tensor.name);
    Append<uint32_t>(header, tensor.shape.size());
    for (size_t axis = tensor.shape.size(); axis-- > 0;) Append<uint64_t>(header, tensor.shape[axis]);
    Append<uint32_t>(header, ggml::IdOf(*tensor.dtype).value());
    Append<uint64_t>(header, offset);
    const uint64_t padded = RoundUp(tensor.data->size(), alignment);
    parts.insert(parts.end(), {tensor.data, Zeros(padded - tensor.data->size())});
    offset += padded;
  }
  header.resize(RoundUp(header.size(), alignment));
  parts.front() = Literal(std::move(header));
  return Concat(std::move(parts));
}

const Writer kGgufWriter = {.name = "gguf",
                            .extension = ".gguf",
                            .sets = Writer::Sets::kNever,
                            .compresses_sets = false,
                            .why_unsupported = WhyUnsupportedInGguf,
                            .holds = GgufHolds,
                            .write = WriteGguf,
                            .cautions = GgufCautions};

}  // namespace tensormount
