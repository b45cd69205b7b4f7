#pragma once

// The base class of sources that decode and cache their bytes in blocks.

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
  // The cache key of `block`. It must cover everything that determines the block's bytes.
  virtual Key KeyOf(const Block& block, const ReadOptions& options) const;

 protected:
  BlockSource(uint64_t size, CachePolicy policy, Runtime& runtime)
      : Source(size), policy_(policy), runtime_(runtime.shared_from_this()) {}

  // The block that holds byte `offset`. Must be quick.
  virtual Block BlockAt(uint64_t offset) const = 0;
  // Returns the whole block, checked. If it throws kCorrupt, the error is remembered and the block is not tried again.
  virtual Bytes Decode(const Block& block, const ReadOptions& options) const = 0;

  // The same for read-ahead. The next block will be wanted too, so an override may decode both together.
  virtual Bytes DecodeAhead(const Block& block, const ReadOptions& options) const { return Decode(block, options); }

  // Reads through the cache. A read that spans several blocks calls this again for each block.
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override;

  CachePolicy PolicyFor(const ReadOptions& options) const;
  Block FixedBlockAt(uint64_t offset, uint64_t block_size) const;
  Runtime& runtime() const { return *runtime_; }

 private:
  Bytes DecodeUnlessDamaged(const Block& block, const ReadOptions& options, bool is_ahead = false) const;

  const CachePolicy policy_;
  const RuntimePtr runtime_;
  mutable Mutex mutex_;
  // Remembered failures, by block number. The kernel retries a failed read page by page, and each would decode again.
  mutable std::map<uint64_t, std::exception_ptr> damage_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
