#pragma once

// Encodes each chunk of a new pack in one of four ways: on its own, as a reference to identical bytes, as a delta, or
// as a prediction from the same weights in another type.

#include <unordered_map>

#include "pack/write/plan.h"

namespace tensormount::pack {

// A range of a file that becomes one chunk.
struct Piece {
  const PlannedUnit* unit;
  Extent extent;
  int max_depth;  // The limit on the chunk's chain depth (see manifest.h).
};

struct CodedChunk {
  Chunk chunk;
  Bytes stored;
  int depth = 1;
  std::vector<Part> parts;
};

// Chooses how each chunk of a planned pack is stored. Thread-safe.
class ChunkCoder {
 public:
  ChunkCoder(const std::vector<FileToPack>& files, const Plan& plan, Goal goal);

  // Encodes one chunk. The result refers to files by their numbers in the Plan. The caller must convert those to the
  // file numbers of the manifest.
  CodedChunk Code(const Piece& piece, const Bytes& bytes, const Digest& plain_hash, const ReadOptions& options) const;

 private:
  struct Place {
    uint32_t file;
    uint64_t offset;
    int depth;
  };

  std::optional<CodedChunk> Predict(const Piece& piece, const Bytes& bytes, const Digest& plain_hash,
                                    const ReadOptions& options) const;
  Bytes ReadReference(uint32_t file, Extent extent, const ReadOptions& options) const;

  // Chooses between two encodings of `bytes`. `related` is a delta or a prediction, and wins only if it is clearly
  // smaller than ordinary compression. If it loses, this returns the ordinary, self-contained encoding.
  CodedChunk SmallerOf(CodedChunk related, const Bytes& bytes, const DType* dtype) const;

  const std::vector<FileToPack>& files_;
  const Plan& plan_;
  const Goal goal_;
  // The chunks in existing packs that a new, identical chunk may simply refer to. The key is the hash of the
  // decoded bytes.
  std::unordered_map<Digest, Place, KeyHash> in_bases_;
};

// Encodes a self-contained chunk, treating the bytes as untyped data.
CodedChunk CodedAlone(const Bytes& bytes, const Digest& plain_hash);

}  // namespace tensormount::pack
