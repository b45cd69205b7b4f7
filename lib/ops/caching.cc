#include "ops/caching.h"

#include <unordered_set>

#include "ops/ranges.h"
#include "source/block_source.h"

namespace tensormount {

namespace {

// Returns the data of every tensor and, for a pack, the packed files too. Users read a mounted pack through its files/
// directory as often as through tensors/.
std::vector<SourcePtr> SourcesOf(const Opened& opened) {
  std::vector<SourcePtr> sources = DataOf(opened.Inspect().model.tensors);
  const Provenance& provenance = opened.provenance();
  if (provenance.storage != Provenance::Storage::kPack) return sources;
  for (const FolderEntry& entry : provenance.originals->Walk()) {
    if (!entry.is_folder) sources.push_back(provenance.originals->Open(entry.name));
  }
  return sources;
}

}  // namespace

std::vector<CachedBlock> BlocksOf(const Opened& opened) {
  std::vector<CachedBlock> blocks;
  std::unordered_set<Key, KeyHash> seen;
  for (const SourcePtr& source : SourcesOf(opened)) {
    source->VisitBlocks({0, source->size()}, [&](const BlockSource& owner, const Block& block) {
      const Key key = owner.KeyOf(block, {});
      if (seen.insert(key).second) blocks.push_back({key, block.extent.size});
    });
  }
  return blocks;
}

CacheShare MeasureShare(const Opened& opened, Runtime& runtime) {
  CacheShare share;
  for (const CachedBlock& block : BlocksOf(opened)) {
    share.cacheable_bytes += block.size;
    if (runtime.cache.IsOnDisk(block.key)) share.cached_bytes += block.size;
  }
  return share;
}

void Warm(const Opened& opened, Runtime& runtime, Job& job) {
  const std::vector<SourcePtr> sources = SourcesOf(opened);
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
