#include "ops/caching.h"

#include <unordered_set>

#include "ops/ranges.h"
#include "source/block_source.h"

namespace tensormount {

std::vector<CachedBlock> BlocksOf(const Model& model) {
  std::vector<CachedBlock> blocks;
  std::unordered_set<Key, KeyHash> seen;
  for (const Tensor& tensor : model.tensors) {
    tensor.data->VisitBlocks({0, tensor.data->size()}, [&](const BlockSource& owner, const Block& block) {
      const Key key = owner.KeyOf(block, {});
      if (seen.insert(key).second) blocks.push_back({key, block.extent.size});
    });
  }
  return blocks;
}

CacheShare MeasureShare(const Model& model, Runtime& runtime) {
  CacheShare share;
  for (const CachedBlock& block : BlocksOf(model)) {
    share.cacheable_bytes += block.size;
    if (runtime.cache.IsOnDisk(block.key)) share.cached_bytes += block.size;
  }
  return share;
}

void Warm(const Model& model, Runtime& runtime, Job& job) {
  const std::vector<SourcePtr> sources = DataOf(model.tensors);
  job.total_bytes += model.tensor_bytes();
  ForEachRange(sources, job, [&](size_t index, Extent extent) {
    bool has_blocks = false;
    sources[index]->VisitBlocks(extent, [&](const BlockSource&, const Block&) { has_blocks = true; });
    Pieces pieces;
    if (has_blocks || sources[index]->integrity() != Integrity::kNone) sources[index]->Read(extent, pieces, job.read);
  });
  runtime.cache.Flush();
}

}  // namespace tensormount
