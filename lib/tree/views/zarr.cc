// Implements views/zarr/, a Zarr v3 group with an array for each tensor.
#include <charconv>

#include "base/json.h"
#include "model/limits.h"
#include "source/compose.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

constexpr uint64_t kChunkBytes = 8 * kMiB;  // The target chunk size. Zarr clients always fetch whole chunks.

// The directory of one Zarr array. It holds zarr.json and the chunks, which are cut along the first axis: c.0.0, c.1.0,
// and so on.
class ArrayDirectory final : public Directory {
 public:
  explicit ArrayDirectory(Tensor tensor) : tensor_(std::move(tensor)), chunk_(tensor_.shape) {
    for (uint64_t& size : chunk_) size = std::max<uint64_t>(size, 1);
    const uint64_t bytes = tensor_.data->size();
    if (bytes > 0 && !chunk_.empty()) chunk_[0] = DivideUp(chunk_[0], DivideUp(bytes, kChunkBytes));
    chunk_bytes_ = tensor_.dtype->BytesFor(chunk_).value_or(1);
  }

  size_t size() const override { return 1 + DivideUp(tensor_.data->size(), chunk_bytes_); }

  std::string NameAt(size_t index) const override {
    if (index == 0) return "zarr.json";
    std::string name = "c";
    for (size_t axis = 0; axis < chunk_.size(); ++axis) name += "." + std::to_string(axis == 0 ? index - 1 : 0);
    return name;
  }

  Node At(size_t index) const override {
    if (index == 0) return ViewFile(Literal(Description()));
    const Extent part = Extent{(index - 1) * chunk_bytes_, chunk_bytes_}.Overlap({0, tensor_.data->size()});
    // Zarr pads the last chunk to the full size.
    return ViewFile(Concat({Slice(tensor_.data, part), Zeros(chunk_bytes_ - part.size)}));
  }

  std::optional<size_t> Find(std::string_view name) const override {
    uint32_t number = 0;
    if (name.starts_with("c.")) std::from_chars(name.begin() + 2, name.end(), number);
    const size_t index = name == "zarr.json" ? 0 : size_t{number} + 1;
    return index < size() && NameAt(index) == name ? std::optional(index) : std::nullopt;
  }

 private:
  std::string Description() const {
    const DType::Kind kind = tensor_.dtype->kind;
    return Indented({{"zarr_format", 3},
                     {"node_type", "array"},
                     {"shape", tensor_.shape},
                     {"data_type", NumPyName(*tensor_.dtype)},
                     {"fill_value", kind == DType::Kind::kBool      ? Json(false)
                                    : kind == DType::Kind::kComplex ? Json({0, 0})
                                                                    : Json(0)},
                     {"chunk_grid", {{"name", "regular"}, {"configuration", {{"chunk_shape", chunk_}}}}},
                     {"chunk_key_encoding", {{"name", "default"}, {"configuration", {{"separator", "."}}}}},
                     {"codecs", Json::array({{{"name", "bytes"}, {"configuration", {{"endian", "little"}}}}})}});
  }

  Tensor tensor_;
  Shape chunk_;
  uint64_t chunk_bytes_;
};

std::string WhyUnsupportedInZarr(const Tensor& tensor, const std::string& stem) {
  if (tensor.shape.size() > kMaxDimensions) return "it has too many dimensions";
  return stem.starts_with("__") || stem == "zarr.json" ? "Zarr reserves its name" : kNumPyRule.WhyUnsupported(tensor);
}

DirectoryPtr MakeZarr(const ViewInput& input) {
  const auto group = std::make_shared<FixedDirectory>();
  group->AddText("zarr.json", [] { return Indented({{"zarr_format", 3}, {"node_type", "group"}}); });
  const auto array = [input](const Tensor& tensor) {
    return Node{.directory = std::make_shared<ArrayDirectory>(kNumPyRule.Apply(tensor, *input.runtime))};
  };
  return DirectoryOfTensors(input, kZarrView, "", array, group);
}

}  // namespace

const View kZarrView = {"zarr", WhyUnsupportedInZarr, MakeZarr};

}  // namespace tensormount
