#include "formats/writer.h"

#include "formats/marian/marian.h"
#include "model/limits.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kMarianAlignment = 256;

std::string WhyUnsupportedInMarian(const Tensor& tensor) {
  if (!CodeOfType(marian::kTypes, tensor.dtype)) return NoSuchType(tensor);
  if (tensor.name.find('\0') != std::string::npos) return "its names cannot hold NUL";
  if (tensor.name.starts_with(marian::kSpecialPrefix)) return "it reserves names that start with special:";
  if (tensor.shape.size() > kMaxDimensions) return "it has too many dimensions";
  if (std::ranges::any_of(tensor.shape, [](uint64_t size) { return size > INT32_MAX; })) {
    return "a dimension is too large";
  }
  return marian::OrderOf(tensor.dtype, tensor.name) != tensor.order ? "under this name it would be read transposed"
                                                                    : "";
}

bool MarianHolds(const MetadataEntry& entry) {
  return entry.key.starts_with(marian::kSpecialPrefix) && (entry.key + entry.value).find('\0') == std::string::npos;
}

Tensor TextItem(const MetadataEntry& entry) {
  std::string text = entry.value;
  text.resize(RoundUp(text.size() + 1, kMarianAlignment));
  return {entry.key, &dtypes::kI8, {text.size()}, Literal(text)};
}

SourcePtr StoredData(const Tensor& item) {
  // Add no padding to a tensor of an FBGEMM type. Our reader cannot tell where such a tensor's data ends, so it keeps
  // the original padding as part of the data.
  if (item.dtype->block_bytes == 0) return item.data;
  std::string tail;
  if (item.multiplier) Append<float>(tail, *item.multiplier);
  tail.resize(RoundUp(item.data->size() + tail.size(), kMarianAlignment) - item.data->size());
  return Concat({item.data, Literal(tail)});
}

std::vector<std::string> MarianCautions(const Model& model) {
  if (std::ranges::count(model.tensors, &dtypes::kF16, &Tensor::dtype) == 0) return {};
  return {"Marian crashes when it loads float16 from a .bin; write float32 for it"};
}

void WriteMarian(const Model& model, const Output& output) {
  std::vector<Tensor> items = model.tensors;
  std::ranges::transform(model.metadata, std::back_inserter(items), TextItem);

  std::vector<SourcePtr> parts(1);
  std::string header;
  Append<uint64_t>(header, marian::kVersion);
  Append<uint64_t>(header, items.size());
  for (const Tensor& item : items) {
    parts.push_back(StoredData(item));
    Append<uint64_t>(header, item.name.size() + 1);
    Append<uint64_t>(header, CodeOfType(marian::kTypes, item.dtype).value());
    Append<uint64_t>(header, item.shape.size());
    Append<uint64_t>(header, parts.back()->size());
  }
  for (const Tensor& item : items) header += item.name + '\0';
  for (const Tensor& item : items) {
    for (const uint64_t dimension : item.shape) Append<uint32_t>(header, dimension);
  }
  const uint64_t gap =
      // Like Marian's own writer, pad by at least one byte, even if the header is already aligned.
      kMarianAlignment - (header.size() + sizeof(uint64_t)) % kMarianAlignment;
  Append<uint64_t>(header, gap);
  header.append(gap, '\0');
  parts.front() = Literal(std::move(header));
  output.WriteSingleFile(*Concat(std::move(parts)));
}

}  // namespace

const Writer kMarianWriter = {"marian",    "", Writer::Sets::kNever, false, WhyUnsupportedInMarian, MarianHolds,
                              WriteMarian, {}, MarianCautions};

}  // namespace tensormount
