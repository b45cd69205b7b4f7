#pragma once

#include "pack/codec/fast.h"
#include "pack/read/check_level.h"
#include "pack/read/shards.h"

namespace tensormount::pack {

class Contents;

// A file that chunks may refer to: one of a pack, or else a plain one.
struct ReferredFile {
  bool is_found() const { return pack != nullptr || plain != nullptr; }
  uint64_t size() const;
  std::string name() const;
  // These use no cache. The second returns the start of `extent`, by default little enough to stay in the processor's
  // cache.
  Bytes Read(Extent extent, CheckLevel level, const ReadOptions& options) const;
  Bytes ReadSome(Extent extent, CheckLevel level, const ReadOptions& options, uint64_t enough = 256 * kKiB) const;

  Contents* pack = nullptr;
  uint32_t file = 0;  // No link.
  SourcePtr plain;
};

// The plain bytes of one pack, which may rest on those of others. Thread-safe once it is resolved.
class Contents {
 public:
  // Throws if that file is nowhere to be found.
  using FindBase = std::function<ReferredFile(const Contents& dependent, const Manifest::BaseFile&)>;

  // `name` is the first shard's in `folder`, and the others are in `rest`.
  Contents(FolderPtr folder, std::string name, const Folder& rest, bool salvage, Runtime& runtime);

  const Shards& shards() const { return shards_; }
  const Manifest& manifest() const { return shards_.manifest(); }
  const FolderPtr& folder() const { return folder_; }
  const std::string& file_name() const { return file_name_; }

  // Follows every reference, as far into other packs as it leads. With `salvage`, one that fails only makes its own
  // chunk unreadable.
  void Resolve(const FindBase& find_base, bool salvage);
  // The cost of a read of `extent`. None if that is too high, or if it needs what has not been resolved.
  std::optional<int> CostOf(uint32_t file, Extent extent) const;
  // The most that is for any one chunk which refers to its part of `unit`. kHighestCost if one could not.
  int HighestCost(uint32_t file, Extent unit) const;
  // Of any one chunk in `extent`, once all is resolved.
  int LowestCost(const ChunkList& list, Extent extent) const;

  // These use no cache. The first may use `lent`, as a Buffer does.
  Bytes Decode(uint32_t chunk, CheckLevel level, const ReadOptions& options, uint8_t* lent = nullptr) const;
  // All of `part`, or, if it can be decoded by blocks, no more of its start than `enough`, which is a block at least.
  Bytes DecodeSome(uint32_t chunk, Extent part, uint64_t enough, CheckLevel level, const ReadOptions& options) const;
  // None unless its blocks can be decoded and checked apart. The result needs `options` to last.
  std::optional<FastChunk> OpenBlocks(uint32_t chunk, CheckLevel level, const ReadOptions& options) const;

 private:
  struct Base {
    ReferredFile found;
    std::exception_ptr failure;
  };

  // The chunk's cost. None, as soon as that is known, if it is more than `most`.
  std::optional<int> Resolve(uint32_t chunk, int most, const FindBase& find_base);
  ReferredFile ResolveFile(uint32_t chunk, const Reference& reference, const FindBase& find_base);
  [[noreturn]] void FailReference(uint32_t chunk, std::string_view cause, const Remedy& remedy) const;
  [[noreturn]] void FailDecoding(uint32_t chunk) const;
  // Only once it is resolved.
  ReferredFile FileNumbered(uint32_t number) const;
  std::optional<Bytes> DecodeAndCheck(const Chunk& record, CheckLevel level, const Bytes& stored,
                                      const ReadOptions& options, uint8_t* lent) const;
  std::optional<Bytes> DecodeWithReferences(const Chunk& record, CheckLevel level, const Bytes& stored,
                                            const ReadOptions& options, uint8_t* lent) const;

  const FolderPtr folder_;
  const std::string file_name_;
  Runtime& runtime_;
  const Shards shards_;
  std::vector<Base> bases_;
  std::vector<uint8_t> costs_;  // 0 until it is resolved.
};

}  // namespace tensormount::pack
