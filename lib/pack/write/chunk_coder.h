#pragma once

// Encodes each chunk of a new pack: on its own, as a copy, as a delta or as a prediction.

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

  // In the result, references and parts use the Plan's file numbers, not yet the manifest's.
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

  // `related` is the chunk encoded as a delta or a prediction. Returns it if it saves enough, or else encodes `bytes`
  // alone.
  CodedChunk SmallerOf(CodedChunk related, const Bytes& bytes, const DType* dtype) const;

  const std::vector<FileToPack>& files_;
  const Plan& plan_;
  const Goal goal_;
  // The bases' chunks that may be copied, by the hash of their decoded bytes.
  std::unordered_map<Digest, Place, KeyHash> in_bases_;
};

// Encodes a self-contained chunk, treating the bytes as untyped data.
CodedChunk CodedAlone(const Bytes& bytes, const Digest& plain_hash);

}  // namespace tensormount::pack
