#pragma once

// BlockSource, the parent class of sources that decode and cache their bytes in blocks.

#include <exception>
#include <map>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// A source whose bytes are expensive to produce, so they are decoded a block at a time and kept in the block cache.
class BlockSource : public Source {
 public:
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const final;

  // Decodes `block` in the background. A failure is ignored here, and reported when the block is read.
  void DecodeSoon(const Block& block) const;
  // Returns the cache key of `block`. The key must cover everything that determines the block's bytes.
  virtual Key KeyOf(const Block& block, const ReadOptions& options) const;

 protected:
  BlockSource(uint64_t size, CachePolicy policy, Runtime& runtime)
      : Source(size), policy_(policy), runtime_(runtime.shared_from_this()) {}

  // The block that holds byte `offset`. Must be quick.
  virtual Block BlockAt(uint64_t offset) const = 0;
  // Decodes the whole block and verifies any checksum. If this throws kCorrupt, the error is remembered and the block
  // is not tried again.
  virtual Bytes Decode(const Block& block, const ReadOptions& options) const = 0;

  // Like Decode, but called for read-ahead. The following block will be wanted too, so an override may decode both
  // together.
  virtual Bytes DecodeAhead(const Block& block, const ReadOptions& options) const { return Decode(block, options); }

  // Reads through the cache. A read that spans several blocks is split into one read for each block.
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override;

  CachePolicy PolicyFor(const ReadOptions& options) const;
  Block FixedBlockAt(uint64_t offset, uint64_t block_size) const;
  Runtime& runtime() const { return *runtime_; }

 private:
  Bytes DecodeUnlessDamaged(const Block& block, const ReadOptions& options, bool is_ahead = false) const;

  const CachePolicy policy_;
  const RuntimePtr runtime_;
  mutable Mutex mutex_;
  // The decoding errors so far, by block number. The kernel retries a failed read page by page, and without this map
  // every retry would decode the damaged block again.
  mutable std::map<uint64_t, std::exception_ptr> damage_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
