#include "formats/writer.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/threads.h"
#include "formats/sbgli1/manifest.h"

namespace tensormount {
namespace {

constexpr uint64_t kChunkSize = kMiB;
constexpr uint64_t kDefaultShardSize = kGiB;
// SBGLI1's reference implementation loads a whole tensor or shard into a single array. An array's length there must fit
// in a signed 32-bit integer.
constexpr uint64_t kLargestTensorOrShard = INT32_MAX - 8;

std::string WhyUnsupportedInSbgli1(const Tensor& tensor) {
  if (tensor.dtype != &dtypes::kF32) return NoSuchType(tensor);
  if (tensor.shape.empty() || tensor.shape.size() > sbgli1::kHighestRank) return "its tensors have 1 to 8 dimensions";
  if (tensor.data->size() == 0) return "it has no empty tensors";
  if (tensor.data->size() > kLargestTensorOrShard) return "its reference reader takes only tensors below 2 GiB";
  return tensor.name.size() > UINT8_MAX || !IsUtf8(tensor.name) ? "its names are at most 255 bytes of UTF-8" : "";
}

bool Sbgli1Holds(const MetadataEntry& entry) {
  return (entry.key == sbgli1::kSourceHashKey || entry.key == sbgli1::kConfigHashKey) && ParseDigest(entry.value);
}

// Fills one shard after another, and records each in the manifest.
class Shards {
 public:
  Shards(const Output& output, sbgli1::Manifest& manifest) : output_(output), manifest_(manifest) {}

  uint64_t limit() const {
    return std::clamp<uint64_t>(output_.shard_size.value_or(kDefaultShardSize), sizeof(float), kLargestTensorOrShard);
  }

  void Add(sbgli1::ChunkRecord chunk, ByteSpan bytes) {
    if (size_ + bytes.size() > limit()) Close();
    if (!file_) file_.emplace(output_.CreateInSet(fmt::format("shard_{:03}.bin", manifest_.shards.size())));
    file_->Write(bytes);
    hash_.Add(bytes);
    chunk.shard = manifest_.shards.size();
    chunk.extent = {size_, bytes.size()};
    size_ += bytes.size();
    manifest_.chunks.push_back(chunk);
  }

  void Close() {
    if (file_) manifest_.shards.push_back({std::exchange(size_, 0), std::exchange(hash_, {}).Finish()});
    file_.reset();
  }

 private:
  const Output& output_;
  sbgli1::Manifest& manifest_;
  std::optional<StagedOutput::NewFile> file_;
  Sha256 hash_;
  uint64_t size_ = 0;
};

void WriteSbgli1(const Model& model, const Output& output) {
  sbgli1::Manifest manifest;
  for (const MetadataEntry& entry : model.metadata) {
    Digest& hash = entry.key == sbgli1::kSourceHashKey ? manifest.source_hash : manifest.config_hash;
    hash = ParseDigest(entry.value).value();
  }
  Shards shards(output, manifest);
  const uint64_t chunk_size = std::min(kChunkSize, shards.limit() / sizeof(float) * sizeof(float));
  for (const Tensor& tensor : model.tensors) {
    const auto index = static_cast<uint32_t>(manifest.tensors.size());
    manifest.tensors.push_back({tensor.name, tensor.shape, static_cast<uint32_t>(manifest.chunks.size()),
                                static_cast<uint32_t>(DivideUp(tensor.data->size(), chunk_size))});
    output.job.Map(*tensor.data, chunk_size, [&](Extent extent, const Bytes& bytes) -> OrderedStep {
      const sbgli1::ChunkRecord chunk{index, extent.offset / sizeof(float), 0, {}, Sha256::Of(bytes.span())};
      return [&shards, chunk, bytes] { shards.Add(chunk, bytes.span()); };
    });
  }
  shards.Close();
  output.CreateInSet("manifest.bin").Write(AsBytes(sbgli1::SerialiseManifest(manifest)));
}

}  // namespace

const Writer kSbgli1Writer = {"sbgli1",
                              "",
                              Writer::Sets::kAlways,
                              false,
                              WhyUnsupportedInSbgli1,
                              Sbgli1Holds,
                              WriteSbgli1,
                              {"manifest.bin", "shard_[0-9][0-9]*[0-9].bin"}};

}  // namespace tensormount
