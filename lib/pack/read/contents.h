#pragma once

// Decodes a pack's chunks, following their references into other files and bases.

#include <map>

#include "pack/codec/fast.h"
#include "pack/read/check_level.h"
#include "pack/read/shards.h"

namespace tensormount::pack {

class Contents;

// A file that chunks may refer to: either a file in a pack, or an ordinary file (`plain`).
struct ReferredFile {
  bool is_found() const { return pack != nullptr || plain != nullptr; }
  uint64_t size() const;
  std::string name() const;
  // Both bypass the block cache. ReadSome returns only a prefix of `extent`, by default small enough to stay in the CPU
  // cache.
  Bytes Read(Extent extent, CheckLevel level, const ReadOptions& options) const;
  Bytes ReadSome(Extent extent, CheckLevel level, const ReadOptions& options, uint64_t enough = 256 * kKiB) const;

  Contents* pack = nullptr;
  uint32_t file = 0;  // An index into the pack's files. Never that of a link.
  SourcePtr plain;
};

// The decoded contents of one pack, which may depend on other packs. Thread-safe once Resolve has returned.
class Contents {
 public:
  // Locates a base file of `dependent`, or throws if it cannot be found.
  using FindBase = std::function<ReferredFile(const Contents& dependent, const Manifest::BaseFile&)>;

  // `name` is the file name of the first shard in `folder`. The other shards are in `rest`.
  Contents(FolderPtr folder, std::string name, const Folder& rest, bool salvage, Runtime& runtime);

  const Shards& shards() const { return shards_; }
  const Manifest& manifest() const { return shards_.manifest(); }
  const FolderPtr& folder() const { return folder_; }
  const std::string& file_name() const { return file_name_; }

  // Follows every reference, transitively into other packs, and computes each chunk's chain depth (see manifest.h).
  // With `salvage`, a broken reference makes only its own chunk unreadable instead of throwing.
  void Resolve(const FindBase& find_base, bool salvage);
  // The total chain depth of the chunks in `extent`. Returns nullopt if that exceeds the limit for one chunk, or if any
  // of the chunks is unresolved.
  std::optional<int> DepthOf(uint32_t file, Extent extent) const;
  // The highest DepthOf over the kChunkSize pieces of `unit`, each of which a new chunk might refer to. A piece for
  // which DepthOf returns nullopt counts as kMaxChainDepth.
  int HighestDepth(uint32_t file, Extent unit) const;
  // The lowest chain depth of any single chunk in `extent`. All of the chunks must be resolved.
  int LowestDepth(const ChunkList& list, Extent extent) const;

  // This and the next two functions bypass the block cache. Decode may put its result in the caller's memory at
  // `destination` (see Buffer).
  Bytes Decode(uint32_t chunk, CheckLevel level, const ReadOptions& options, uint8_t* destination = nullptr) const;
  // Returns all of `part`, or only a prefix of at most `enough` bytes if the chunk can be decoded block by block.
  // `enough` must be at least kFastBlockSize.
  Bytes DecodeSome(uint32_t chunk, Extent part, uint64_t enough, CheckLevel level, const ReadOptions& options) const;
  // Returns nullopt unless the chunk's blocks can be decoded and checked independently. `options` must outlive the
  // result.
  std::optional<FastChunk> OpenBlocks(uint32_t chunk, CheckLevel level, const ReadOptions& options) const;

 private:
  struct Base {
    ReferredFile found;
    std::exception_ptr failure;
  };

  // Returns the chunk's chain depth, or nullopt as soon as the depth is known to exceed `limit`.
  std::optional<int> Resolve(uint32_t chunk, int limit, const FindBase& find_base);
  ReferredFile ResolveFile(uint32_t chunk, const Reference& reference, const FindBase& find_base);
  [[noreturn]] void FailReference(uint32_t chunk, std::string_view cause, const Remedy& remedy) const;
  [[noreturn]] void FailUnresolved(uint32_t chunk) const;
  [[noreturn]] void FailDecoding(uint32_t chunk) const;
  // Looks up a file by the number that references use. A base file must have been resolved first.
  ReferredFile FileNumbered(uint32_t number) const;
  std::optional<Bytes> DecodeAndCheck(const Chunk& record, CheckLevel level, const Bytes& stored,
                                      const ReadOptions& options, uint8_t* destination) const;
  std::optional<Bytes> DecodeWithReferences(const Chunk& record, CheckLevel level, const Bytes& stored,
                                            const ReadOptions& options, uint8_t* destination) const;

  const FolderPtr folder_;
  const std::string file_name_;
  Runtime& runtime_;
  const Shards shards_;
  std::vector<Base> bases_;
  std::vector<uint8_t> depths_;           // The chain depth of each chunk, or 0 if it is not resolved yet.
  std::map<uint32_t, Error> unresolved_;  // In salvage mode, why each unresolved chunk could not be resolved.
};

}  // namespace tensormount::pack
