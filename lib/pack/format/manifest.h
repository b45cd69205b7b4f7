#pragma once

// The in-memory form of a pack's manifest, for every format version. docs/pack-format.md defines the fields.

#include <optional>
#include <string>
#include <vector>

#include "pack/codec/codec.h"
#include "pack/codec/predict.h"
#include "pack/format/header.h"

namespace tensormount::pack {

inline constexpr uint64_t kLargestManifest = kGiB;
// The largest chunk that the writer produces. Readers accept up to kLargestChunk.
inline constexpr uint64_t kChunkSize = kMiB;
inline constexpr uint64_t kLargestChunk = 16 * kMiB;
inline constexpr uint64_t kGapSize = 4 * kKiB;

// A chunk's "chain depth" bounds the work of decoding it. (docs/pack-format.md calls this number the chunk's cost.)
// - A self-contained chunk has depth 1.
// - A delta or a copy has depth 1, plus the depths of all the chunks that it refers to.
// - A predicted chunk is computed from the same weights in another type or shape, its "source". It has depth 4, plus
//   the highest depth among the source's chunks.
// A source has depth 1 or more, so two predictions in one chain would exceed the maximum depth of 8.
inline constexpr int kDepthOfPrediction = 4;
inline constexpr int kMaxChainDepth = 2 * kDepthOfPrediction;
// Whether the writer may base a delta or a copy on a chunk with this chain depth. A delta or a copy adds 1 to the
// depth, so the chunk must not be at the limit already. The limit is 4 for a chain of deltas alone, and 8 for a chain
// that includes a prediction.
inline bool MayReferTo(int depth) { return depth % kDepthOfPrediction != 0; }

// Measures the work of decoding one Coding::Predicted chunk: how many other chunks must be decoded first, and their
// total size. A chunk that is needed by several `Part`s counts once for each `Part`.
struct PredictionWork {
  void Add(uint64_t chunk_size) {
    ++chunks;
    bytes += chunk_size;
  }
  bool is_allowed() const { return chunks <= 1024 && bytes <= 64 * kMiB; }

  uint64_t chunks = 0;
  uint64_t bytes = 0;
};

// The manifest's entry for one chunk, in its on-disk layout. In format version 1, `stored_hash` is an ordinary SHA-256
// and there is no `plain_hash`.
struct Chunk {
  Digest stored_hash{};
  Digest plain_hash{};
  uint64_t fast_hash = 0;
  uint64_t offset = 0;
  // For a delta or a copy, the offset of the referenced bytes in `reference_file`. For Coding::Predicted, the index of
  // the chunk's first entry in Manifest::parts.
  uint64_t reference_offset = 0;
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

// A range of a file that a chunk depends on.
struct Reference {
  uint32_t file;
  Extent extent;
};

// A small sample of a tensor's elements, used to find similar tensors. Only tensors with the same `kind`, a hash of the
// type and shape, are compared.
struct Sketch {
  Extent extent;
  uint64_t kind = 0;
  std::array<uint8_t, 128> sample{};
};

// A run of consecutive values from a tensor, used to recognise the same weights in another type or shape.
struct Landmark {
  static constexpr size_t kValues = 64;

  Extent extent;          // The tensor's range in its file.
  uint64_t position = 0;  // The element index of values[0] in the tensor.
  uint32_t row = 0;       // The tensor's row length, or 0 if it is one-dimensional.
  ElementType type = ElementType::F32;
  uint8_t is_widened = 0;                  // 1 if the values fit a narrower type exactly, as they do after an upcast.
  std::array<uint16_t, kValues> values{};  // The sampled values, rounded to BF16.
  uint16_t padding = 0;
};

// A sequence of chunks whose decoded bytes are concatenated.
class ChunkList {
 public:
  void Append(uint32_t number, uint32_t size);

  const std::vector<uint32_t>& numbers() const { return numbers_; }
  uint64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  // Finds the chunk that holds byte `offset`. Returns the chunk's index in this list, and its byte range.
  Block At(uint64_t offset) const;
  std::vector<Block> Overlapping(Extent extent) const;

 private:
  std::vector<uint32_t> numbers_;
  std::vector<uint64_t> ends_;
};

struct Manifest {
  struct File {
    std::string path;
    ChunkList chunks;
    std::optional<Digest> sha256;  // Absent in format version 1.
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
  // Extra details of a delta base that was an ordinary, unpacked file when this pack was written.
  struct PlainFile {
    uint64_t sample_hash = 0;
    std::string repository;  // The Hugging Face Hub repository, or empty if unknown.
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

  // The header of the first shard.
  const Header& header() const { return shards.front().header; }
  // `wanted` describes a file that another pack depends on. Returns that file's index in `files`, if this
  // pack holds it.
  std::optional<uint32_t> Find(const BaseFile& wanted) const;
  // Returns files[index] or, if that is a link, the file that it links to.
  const File& Target(uint32_t index) const { return files[files[index].link.value_or(index)]; }
  Prediction PredictionOf(const Chunk& chunk) const {
    return {chunk.type, chunk.lead, std::span(parts).subspan(chunk.reference_offset, chunk.part_count)};
  }
  std::vector<Reference> ReferencesOf(const Chunk& chunk) const;
  int max_depth() const { return uses_predictions ? kMaxChainDepth : kDepthOfPrediction; }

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
  // Whether any chunk is predicted: stored as corrections to values that the decoder computes from other weights. Also
  // true if a chunk depends on a predicted chunk in another pack.
  bool uses_predictions = false;
};

// Parses a manifest. `bytes` must be aligned in memory, and `name` names the pack in errors. All indices and offsets in
// the result are bounds-checked, except for chunks' references to other data. Contents::Resolve checks those later.
Manifest ParseManifest(const Header& header, ByteSpan bytes, const std::string& name);
// Returns the manifest as a FlatBuffer. From `manifest.shards`, only the payload sizes are used.
std::string Serialise(const Manifest& manifest);

}  // namespace tensormount::pack
