#include "source/block_source.h"

namespace tensormount {

void BlockSource::VisitBlocks(Extent extent, const BlockVisitor& visit) const {
  for (uint64_t offset = extent.offset; offset < extent.end();) {
    const Block block = BlockAt(offset);
    visit(*this, block);
    offset = block.extent.end();
  }
}

void BlockSource::DecodeSoon(const Block& block) const {
  runtime_->background.Submit([this, alive = shared_from_this(), block](const std::stop_token& stop) {
    try {
      const ReadOptions options{.stop = stop};
      runtime_->cache.Prefetch(KeyOf(block, options), PolicyFor(options), stop,
                               [&] { return DecodeUnlessDamaged(block, options, true); });
    } catch (const std::exception&) {
      // This is only read-ahead. The error is reported when the block is really read.
    }
  });
}

Key BlockSource::KeyOf(const Block& block, const ReadOptions& /*options*/) const {
  return MakeKey("block", identity(), block.number);
}

Block BlockSource::FixedBlockAt(uint64_t offset, uint64_t block_size) const {
  const uint64_t number = offset / block_size;
  return {number, Extent{number * block_size, block_size}.Overlap({0, size()})};
}

void BlockSource::ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const {
  const Block first = BlockAt(extent.offset);
  if (extent.end() <= first.extent.end()) {
    const ReadOptions strict = options.WithoutDamageHandler();
    out.push_back(runtime_->cache.Get(KeyOf(first, strict), {extent.offset - first.extent.offset, extent.size},
                                      PolicyFor(options), options.stop,
                                      [&] { return DecodeUnlessDamaged(first, strict); }));
    return;
  }
  if (policy_ == CachePolicy::kAlways && !options.bypass_cache) {
    Prefetch(extent.Overlap({first.extent.end(), runtime_->lookahead()}));
  }
  // Call Read for each block, so that damage and cancellation are handled per block.
  VisitBlocks(extent,
              [&](const BlockSource&, const Block& block) { Read(extent.Overlap(block.extent), out, options); });
}

CachePolicy BlockSource::PolicyFor(const ReadOptions& options) const {
  if (options.bypass_cache) return CachePolicy::kMemoryOnly;
  return policy_ == CachePolicy::kIfReadAtRandom && !options.is_random ? CachePolicy::kOnRequest : policy_;
}

Bytes BlockSource::DecodeUnlessDamaged(const Block& block, const ReadOptions& options, bool is_ahead) const {
  if (const Lock lock(mutex_); damage_.contains(block.number)) std::rethrow_exception(damage_.at(block.number));
  try {
    Bytes bytes = is_ahead ? DecodeAhead(block, options) : Decode(block, options);
    if (bytes.size() != block.extent.size) throw Error(kCorrupt, name(), "a block has the wrong size", kFetchAgain);
    return std::move(bytes).Compacted();
  } catch (const Error& failure) {
    failure.RethrowUnless(kCorrupt);
    const Lock lock(mutex_);
    damage_.emplace(block.number, std::current_exception());
    throw;
  }
}

}  // namespace tensormount
