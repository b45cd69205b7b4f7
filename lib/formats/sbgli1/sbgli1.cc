// Reads SBGLI1 models: a manifest file, and shard files that hold chunks of float32 data. The manifest has each chunk's
// SHA-256.
#include <set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/sbgli1/manifest.h"
#include "formats/sbgli1/shards.h"
#include "source/checked.h"
#include "source/stream.h"

namespace tensormount {
namespace {

bool RecogniseSbgli1(const Probe& probe) { return probe.head.starts_with(sbgli1::kMagic); }

Check WholeShardCheck(const SourcePtr& shard, const Digest& expected) {
  return {shard->name(), shard->size(), [shard, expected](const ReadOptions& options) {
            if (Sha256Of(*shard, options) != expected) {
              throw Error(kCorrupt, shard->name(), "the shard fails its SHA-256 check", kFetchAgain);
            }
          }};
}

Model ReadSbgli1(const Input& input) {
  const sbgli1::Manifest manifest = sbgli1::ParseManifest(input.file);
  const std::vector<std::optional<sbgli1::ShardFile>> shards = sbgli1::FindShards(manifest, input);

  Model model{.format = "sbgli1"};
  model.metadata = {{std::string(sbgli1::kSourceHashKey), Hex(manifest.source_hash), true},
                    {std::string(sbgli1::kConfigHashKey), Hex(manifest.config_hash), true}};
  for (const sbgli1::TensorRecord& tensor : manifest.tensors) {
    std::vector<HashedChunk> chunks;
    for (const sbgli1::ChunkRecord& chunk :
         std::span(manifest.chunks).subspan(tensor.first_chunk, tensor.chunk_count)) {
      if (chunk.extent.size > 0) chunks.push_back({shards[chunk.shard].value().content, chunk.extent, chunk.sha256});
    }
    model.tensors.push_back({tensor.name, &dtypes::kF32, tensor.shape,
                             CheckSha256(std::move(chunks), "tensor " + Quoted(tensor.name), input.runtime)});
  }
  for (size_t index = 0; index < shards.size(); ++index) {
    if (!shards[index]) continue;
    const SourcePtr& stored = shards[index]->stored;
    model.files.push_back({stored->name(), stored->size(), stored});
    model.checks.push_back(WholeShardCheck(shards[index]->content, manifest.shards[index].sha256));
  }
  return model;
}

std::vector<std::string> Sbgli1Members(const Input& input) {
  std::set<uint64_t> sizes;
  for (const sbgli1::ShardRecord& shard : sbgli1::ParseManifest(input.file).shards) sizes.insert(shard.size);
  std::vector<std::string> names;
  for (const FolderEntry& entry : input.folder->Files()) {
    if (sizes.contains(entry.size)) names.push_back(entry.name);
  }
  return names;
}

}  // namespace

const Format kSbgli1 = {RecogniseSbgli1, ReadSbgli1, Sbgli1Members, true};

}  // namespace tensormount
