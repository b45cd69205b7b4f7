#pragma once

#include <exception>
#include <map>
#include <mutex>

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
  virtual Key KeyOf(const Block& block, const ReadOptions& options) const = 0;

 protected:
  BlockSource(uint64_t size, Keeping keeping, Runtime& runtime) : Source(size), keeping_(keeping), runtime_(runtime) {}

  // The block that holds byte `offset`. Must be quick.
  virtual Block BlockAt(uint64_t offset) const = 0;
  // All of the block, checked. A CheckError is final: the block is not tried again.
  virtual Bytes Decode(const Block& block, const ReadOptions& options) const = 0;

  Block FixedBlockAt(uint64_t offset, uint64_t block_size) const;
  Keeping KeepingFor(const ReadOptions& options) const {
    return options.bypass_cache ? Keeping::kMemoryOnly : keeping_;
  }
  Runtime& runtime() const { return runtime_; }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const final;
  Bytes DecodeUnlessDamaged(const Block& block, const ReadOptions& options) const;

  const Keeping keeping_;
  Runtime& runtime_;
  mutable std::mutex damage_mutex_;
  mutable std::map<uint64_t, std::exception_ptr> damage_;  // The kernel retries a failed read page by page.
};

}  // namespace tensormount
