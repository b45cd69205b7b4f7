#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pack/codec/codec.h"
#include "pack/codec/predict.h"
#include "pack/format/header.h"

// What a pack of any version holds. docs/pack-format.md says what the fields mean.
namespace tensormount::pack {

inline constexpr uint64_t kLargestManifest = kGiB;
inline constexpr uint64_t kChunkSize = kMiB;  // What the writer chooses.
inline constexpr uint64_t kLargestChunk = 16 * kMiB;
inline constexpr uint64_t kGapSize = 4 * kKiB;

// A chunk's cost bounds the work of reading it. A prediction adds as much as the longest chain of differences may cost,
// so no chunk can rest on two of them.
inline constexpr int kCostOfPrediction = 4;
inline constexpr int kHighestCost = 2 * kCostOfPrediction;
// Whether the writer lets a difference or a copy refer to a chunk of this cost.
inline bool MayReferTo(int cost) { return cost % kCostOfPrediction != 0; }

// The chunks that one predicted chunk needs, counted again for each part.
struct PredictionWork {
  void Add(uint64_t chunk_size) {
    ++chunks;
    bytes += chunk_size;
  }
  bool is_allowed() const { return chunks <= 1024 && bytes <= 64 * kMiB; }

  uint64_t chunks = 0;
  uint64_t bytes = 0;
};

// As it is in the file. In version 1 `stored_hash` is a plain SHA-256, and there is no `plain_hash`.
struct Chunk {
  Digest stored_hash{};
  Digest plain_hash{};
  uint64_t fast_hash = 0;
  uint64_t offset = 0;
  uint64_t reference_offset = 0;  // For a predicted chunk, the position of its first part.
  uint32_t reference_file = 0;
  uint32_t shard = 0;
  uint32_t stored_size = 0;
  uint32_t size = 0;
  Coding coding = Coding::Stored;
  uint8_t planes = 1;
  uint8_t rotated = 0;
  ElementType type = ElementType::Zero;
  uint16_t part_count = 0;
  uint8_t lead = 0;
  uint8_t padding = 0;

  Extent stored() const { return {offset, stored_size}; }
  Extent reference() const { return {reference_offset, size}; }
  PlaneLayout layout() const { return {planes, rotated != 0}; }
  bool is_difference() const { return coding == Coding::Difference || coding == Coding::FastDifference; }
  bool is_predicted() const { return coding == Coding::Predicted; }
  bool has_reference() const { return is_difference() || coding == Coding::Copy; }
  bool stands_alone() const { return !has_reference() && !is_predicted(); }
};

// Bytes of a file that a chunk needs.
struct Reference {
  uint32_t file;
  Extent extent;
};

struct Sketch {
  Extent extent;
  uint64_t kind = 0;
  std::array<uint8_t, 128> sample{};
};

// A few neighbouring values of a tensor, by which it is recognised in any type or shape.
struct Landmark {
  static constexpr size_t kValues = 64;

  Extent extent;          // Of the tensor.
  uint64_t position = 0;  // Of the first value, among its elements.
  uint32_t row = 0;       // The length of its rows, or 0 if it is flat.
  ElementType type = ElementType::F32;
  uint8_t is_widened = 0;                  // Its values have no more digits than a narrower type has.
  std::array<uint16_t, kValues> values{};  // As BF16.
  uint16_t padding = 0;
};

// Chunks that are read as one run of bytes.
class ChunkList {
 public:
  void Append(uint32_t number, uint32_t size);

  const std::vector<uint32_t>& numbers() const { return numbers_; }
  uint64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  // The position in the list of the chunk that holds byte `offset`, and the bytes that it holds.
  Block At(uint64_t offset) const;
  std::vector<Block> Over(Extent extent) const;

 private:
  std::vector<uint32_t> numbers_;
  std::vector<uint64_t> ends_;
};

struct Manifest {
  struct File {
    std::string path;
    ChunkList chunks;
    std::optional<Digest> sha256;  // None in version 1.
    std::optional<Stamp> stamp;
    std::optional<uint32_t> link;
    std::vector<Extent> header_ranges;
    ChunkList header_chunks;
    std::vector<Sketch> sketches;
    std::string origin;
    std::vector<Landmark> landmarks;
  };
  struct Folder {
    std::string path;
    std::optional<Stamp> stamp;
  };
  // Of a base that the writer found outside any pack.
  struct PlainFile {
    uint64_t sample_hash = 0;
    std::string repository;  // On the Hub. Empty if it is not known.
    std::string revision;
  };
  struct BaseFile {
    Digest sha256{};
    uint64_t size = 0;
    std::string pack_name;
    std::string path;
    std::optional<Digest> version_1_manifest;
    std::optional<PlainFile> plain;
  };
  struct Shard {
    std::string suffix;
    Header header;
    Extent payload;
    uint64_t size = 0;
  };

  // That of the first shard.
  const Header& header() const { return shards.front().header; }
  // The file that another pack's `wanted` is, if this has it.
  std::optional<uint32_t> Find(const BaseFile& wanted) const;
  // The file that holds the bytes of files[index].
  const File& Target(uint32_t index) const { return files[files[index].link.value_or(index)]; }
  Prediction PredictionOf(const Chunk& chunk) const {
    return {chunk.type, chunk.lead, std::span(parts).subspan(chunk.reference_offset, chunk.part_count)};
  }
  std::vector<Reference> ReferencesOf(const Chunk& chunk) const;
  int highest_cost() const { return uses_predictions ? kHighestCost : kCostOfPrediction; }

  std::vector<File> files;
  std::vector<Folder> folders;
  std::vector<Chunk> chunks;
  std::vector<BaseFile> base_files;
  std::vector<Shard> shards;
  uint64_t shard_limit = 0;
  uint64_t gap = 0;
  uint64_t data_size = 0;
  uint32_t parity = 0;
  std::vector<Part> parts;
  bool uses_predictions = false;  // Its own, or those of a base.
};

// `bytes` are aligned, and `name` is what errors call the pack. Every position in the result is within what it points
// into, except those of references.
Manifest ParseManifest(const Header& header, ByteSpan bytes, const std::string& name);
// Of each shard it needs only the payload's size.
std::string Serialise(const Manifest& manifest);

}  // namespace tensormount::pack
