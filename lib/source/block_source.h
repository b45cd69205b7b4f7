#pragma once

#include <exception>
#include <map>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// A source whose bytes cost something to get, and so are made a block at a time and kept in the block cache.
class BlockSource : public Source {
 public:
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const final;

  // Decodes `block` in the background. A failure is left for the reader to meet.
  void DecodeSoon(const Block& block) const;
  // Everything that decides the bytes of `block`.
  virtual Key KeyOf(const Block& block, const ReadOptions& options) const;

 protected:
  BlockSource(uint64_t size, CachePolicy policy, Runtime& runtime)
      : Source(size), policy_(policy), runtime_(runtime.shared_from_this()) {}

  // The block that holds byte `offset`. Must be quick.
  virtual Block BlockAt(uint64_t offset) const = 0;
  // All of the block, checked. kCorrupt is final: the block is not tried again.
  virtual Bytes Decode(const Block& block, const ReadOptions& options) const = 0;

  // The same for a block that is wanted ahead of a sequential reader, so that the next will be wanted too.
  virtual Bytes DecodeAhead(const Block& block, const ReadOptions& options) const { return Decode(block, options); }

  // From the cache. A read of several blocks comes back to it for each.
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override;

  CachePolicy PolicyFor(const ReadOptions& options) const;
  Block FixedBlockAt(uint64_t offset, uint64_t block_size) const;
  Runtime& runtime() const { return *runtime_; }

 private:
  Bytes DecodeUnlessDamaged(const Block& block, const ReadOptions& options, bool is_ahead = false) const;

  const CachePolicy policy_;
  const RuntimePtr runtime_;
  mutable Mutex mutex_;
  // By block. The kernel retries a failed read page by page.
  mutable std::map<uint64_t, std::exception_ptr> damage_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
