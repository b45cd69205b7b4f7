#pragma once

#include <unordered_map>

#include "pack/write/plan.h"

namespace tensormount::pack {

// What becomes one chunk.
struct Piece {
  const PlannedUnit* unit;
  Extent extent;
  int highest_cost;
};

struct CodedChunk {
  Chunk chunk;
  Bytes stored;
  int cost = 1;
  std::vector<Part> parts;
};

// Chooses how each chunk of a planned pack is stored. Thread-safe.
class ChunkCoder {
 public:
  ChunkCoder(const std::vector<FileToPack>& files, const Plan& plan, Goal goal);

  // The file of a reference or a part is in the plan's numbering.
  CodedChunk Code(const Piece& piece, const Bytes& bytes, const Digest& plain_hash, const ReadOptions& options) const;

 private:
  struct Place {
    uint32_t file;
    uint64_t offset;
    int cost;
  };

  std::optional<CodedChunk> Predict(const Piece& piece, const Bytes& bytes, const Digest& plain_hash,
                                    const ReadOptions& options) const;
  Bytes ReadReference(uint32_t file, Extent extent, const ReadOptions& options) const;

  // `related` is the chunk as it is with a reference or a prediction.
  CodedChunk SmallerOf(CodedChunk related, const Bytes& bytes, const DType* dtype) const;

  const std::vector<FileToPack>& files_;
  const Plan& plan_;
  const Goal goal_;
  std::unordered_map<Digest, Place, KeyHash> in_bases_;  // By plain hash.
};

// With no reference, and as bytes of no type.
CodedChunk CodedAlone(const Bytes& bytes, const Digest& plain_hash);

}  // namespace tensormount::pack
