#pragma once

// Decodes a pack's chunks, including those that are stored as differences from other files or other packs.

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
  // Both functions bypass the block cache. Read returns all of `extent`. ReadSome may return only a prefix, which it
  // tries to limit to `enough` bytes so that the data stays in the CPU cache.
  Bytes Read(Extent extent, CheckLevel level, const ReadOptions& options) const;
  Bytes ReadSome(Extent extent, CheckLevel level, const ReadOptions& options, uint64_t enough = 256 * kKiB) const;

  Contents* pack = nullptr;
  // The file's index in the manifest of `pack`. Links are already resolved, so this entry is never a link.
  uint32_t file = 0;
  SourcePtr plain;
};

// The decoded contents of one pack, which may depend on other packs. Thread-safe once Resolve has returned.
class Contents {
 public:
  // Locates a file that the pack `dependent` stores differences from. Throws if the file cannot be found.
  using FindBase = std::function<ReferredFile(const Contents& dependent, const Manifest::BaseFile&)>;

  // `name` is the file name of the first shard in `folder`. The other shards are in `rest`.
  Contents(FolderPtr folder, std::string name, const Folder& rest, bool salvage, Runtime& runtime);

  const Shards& shards() const { return shards_; }
  const Manifest& manifest() const { return shards_.manifest(); }
  const FolderPtr& folder() const { return folder_; }
  const std::string& file_name() const { return file_name_; }

  // Follows every chunk's references, transitively into other packs, and computes each chunk's chain depth (see
  // manifest.h). Throws if a reference is broken, unless `salvage` is true. In that case the chunk with the broken
  // reference just becomes unreadable.
  void Resolve(const FindBase& find_base, bool salvage);
  // Adds up the chain depths (see manifest.h) of the chunks in `extent`. Returns nullopt if Resolve failed for any of
  // the chunks, or if the sum exceeds the depth limit. The limit is 4, or 8 if decoding any of the chunks involves
  // Coding::Predicted.
  std::optional<int> DepthOf(uint32_t file, Extent extent) const;
  // Cuts the range `unit` into pieces of kChunkSize, and returns the highest DepthOf among the pieces. These are the
  // pieces that the chunks of a new delta would refer to. If DepthOf returns nullopt for a piece, that piece counts as
  // kMaxChainDepth.
  int HighestDepth(uint32_t file, Extent unit) const;
  // The lowest chain depth of any single chunk in `extent`. Resolve must have succeeded for all of those chunks.
  int LowestDepth(const ChunkList& list, Extent extent) const;

  // Decodes a whole chunk. If `destination` is given, the result may be written to that memory instead of a new buffer.
  // Decode, DecodeSome and OpenBlocks all bypass the block cache.
  Bytes Decode(uint32_t chunk, CheckLevel level, const ReadOptions& options, uint8_t* destination = nullptr) const;
  // Decodes the range `part` of a chunk. If the chunk can be decoded block by block, returns only a prefix of at most
  // `enough` bytes. `enough` must be at least kFastBlockSize.
  Bytes DecodeSome(uint32_t chunk, Extent part, uint64_t enough, CheckLevel level, const ReadOptions& options) const;
  // Opens a chunk for reading block by block. Returns nullopt if its blocks cannot be decoded and checked
  // independently. `options` must outlive the result.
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
  // Looks up a file by the number that chunks use to refer to it. For a file outside this pack, ResolveFile must have
  // been called first.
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
  std::vector<uint8_t> depths_;  // Each chunk's chain depth (see manifest.h), or 0 if Resolve has not computed it.
  // If Resolve was called with `salvage`, this holds the error for each chunk that it could not resolve.
  std::map<uint32_t, Error> unresolved_;
};

}  // namespace tensormount::pack
