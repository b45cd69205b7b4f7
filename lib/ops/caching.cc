#include "ops/caching.h"

#include <unordered_set>

#include "ops/ranges.h"
#include "source/block_source.h"

namespace tensormount {

namespace {

// A pack is read through files/ as often as through tensors/.
std::vector<SourcePtr> SourcesOf(const Model& model) {
  std::vector<SourcePtr> sources = DataOf(model.tensors);
  for (const FolderEntry& entry :
       model.origin == Model::Origin::kPack ? model.originals->Walk() : std::vector<FolderEntry>()) {
    if (!entry.is_folder) sources.push_back(model.originals->Open(entry.name));
  }
  return sources;
}

}  // namespace

std::vector<CachedBlock> BlocksOf(const Model& model) {
  std::vector<CachedBlock> blocks;
  std::unordered_set<Key, KeyHash> seen;
  for (const SourcePtr& source : SourcesOf(model)) {
    source->VisitBlocks({0, source->size()}, [&](const BlockSource& owner, const Block& block) {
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
  const std::vector<SourcePtr> sources = SourcesOf(model);
  for (const SourcePtr& source : sources) job.total_bytes += source->size();
  ForEachRange(sources, job, [&](size_t index, Extent extent) {
    bool has_blocks = false;
    sources[index]->VisitBlocks(extent, [&](const BlockSource&, const Block&) { has_blocks = true; });
    Pieces pieces;
    if (has_blocks || sources[index]->integrity() != Integrity::kNone) sources[index]->Read(extent, pieces, job.read);
  });
  runtime.cache.Flush();
}

}  // namespace tensormount
