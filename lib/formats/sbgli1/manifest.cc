#include "formats/sbgli1/manifest.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/read_model.h"
#include "model/limits.h"
#include "source/compose.h"
#include "source/cursor.h"
#include "source/stream.h"

namespace tensormount::sbgli1 {
namespace {

constexpr uint32_t kVersion = 1;
constexpr uint32_t kLittleEndianFlag = 1;
constexpr uint32_t kFloat32 = 1;
constexpr uint64_t kMinTensorRecord = 30;
constexpr uint64_t kLargestTensorRecord = 313;
constexpr uint64_t kMaxChunks = 8'000'000;
constexpr uint64_t kChunkRecord = 76;
constexpr uint64_t kShardRecord = 44;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t flags;
  uint32_t header_size;
  uint32_t tensor_count;
  uint32_t chunk_count;
  uint32_t shard_count;
  uint32_t dtype;
  uint32_t reserved;
  Digest source_hash;
  Digest config_hash;
  std::array<uint64_t, 3> padding;
};
static_assert(sizeof(Header) == 128);

Header ReadHeader(Cursor& in) {
  const auto header = in.Read<Header>("the header");
  if (header.version != kVersion) {
    in.FailAt(8, fmt::format("SBGLI1 version {} is unknown", header.version), "export it as version 1", kUnsupported);
  }
  if ((header.flags & kLittleEndianFlag) == 0) in.FailAt(12, "the data is not marked little-endian");
  if (header.header_size != sizeof header) {
    in.FailAt(16, fmt::format("the header size is {}, not 128", header.header_size));
  }
  if (header.dtype != kFloat32) {
    in.FailAt(32, fmt::format("storage type {} is unknown", header.dtype), "export it as float32", kUnsupported);
  }
  if (header.reserved != 0) in.FailAt(36, "reserved bytes are not zero");
  if (header.padding != decltype(header.padding){}) in.FailAt(104, "reserved bytes are not zero");
  in.RequireRoom(kMinTensorRecord * header.tensor_count + kChunkRecord * header.chunk_count +
                     kShardRecord * header.shard_count + sizeof(Digest),
                 1, "the records");
  RequireAtMost(header.tensor_count, kMaxTensors, "tensors", in.source()->name());
  RequireAtMost(header.chunk_count, kMaxChunks, "chunks", in.source()->name());
  RequireAtMost(header.shard_count, kMaxShards, "shards", in.source()->name());
  if (in.remaining() > kLargestTensorRecord * header.tensor_count + kChunkRecord * header.chunk_count +
                           kShardRecord * header.shard_count + kMiB) {
    in.Fail("the file is longer than its records can be", kFetchAgain);
  }
  return header;
}

void RequireRecordsHash(const Cursor& in) {
  const Extent records{in.offset(), in.remaining() - sizeof(Digest)};
  if (Sha256Of(*Slice(in.source(), records)) != Cursor(in.source(), records.end()).Read<Digest>("the hash")) {
    throw Error(kCorrupt, in.source()->name(),
                "the manifest's records fail their SHA-256 check, or the file is cut or extended", kFetchAgain);
  }
}

TensorRecord ReadTensor(Cursor& in) {
  constexpr std::string_view kWhat = "a tensor record";
  TensorRecord tensor{.name = std::string(in.Take(in.Read<uint8_t>(kWhat), kWhat))};
  const auto rank = in.Read<uint8_t>(kWhat);
  if (rank < 1 || rank > kHighestRank) {
    in.Fail(fmt::format("{} has {} dimensions, not 1 to 8", Quoted(tensor.name), rank));
  }
  while (tensor.shape.size() < rank) tensor.shape.push_back(in.Read<uint32_t>(kWhat));
  const auto elements = in.Read<uint64_t>(kWhat);
  const auto bytes = in.Read<uint64_t>(kWhat);
  if (elements == 0 || Product(tensor.shape) != elements || Multiply(elements, sizeof(float)) != bytes) {
    in.Fail(fmt::format("{} has shape {}, but {} elements in {} bytes", Quoted(tensor.name), ShapeText(tensor.shape),
                        elements, bytes));
  }
  tensor.first_chunk = in.Read<uint32_t>(kWhat);
  tensor.chunk_count = in.Read<uint32_t>(kWhat);
  return tensor;
}

void RequireDistinctNames(const Source& file, const std::vector<TensorRecord>& tensors) {
  // Sort by hash first, so that comparisons seldom have to read a name.
  std::vector<std::pair<uint64_t, std::string_view>> names;
  names.reserve(tensors.size());
  for (const TensorRecord& tensor : tensors) names.emplace_back(FastHash(AsBytes(tensor.name)), tensor.name);
  std::ranges::sort(names);
  if (const auto twin = std::ranges::adjacent_find(names); twin != names.end()) {
    throw Error(kMalformed, file.name(), "two tensors are named " + Quoted(twin->second), kExportAgain);
  }
}

ChunkRecord ReadChunk(Cursor& in, const Manifest& manifest, uint32_t shard_count) {
  constexpr std::string_view kWhat = "a chunk record";
  ChunkRecord chunk{.tensor = in.Read<uint32_t>(kWhat)};
  // Skip the chunk's index here, and its row range below, because SBGLI1 writers disagree on what those fields mean.
  in.Skip(4, kWhat);
  chunk.first_element = in.Read<uint64_t>(kWhat);
  const auto elements = in.Read<uint64_t>(kWhat);
  in.Skip(8, kWhat);
  chunk.shard = in.Read<uint32_t>(kWhat);
  chunk.extent = {in.Read<uint64_t>(kWhat), elements * sizeof(float)};
  chunk.sha256 = in.Read<Digest>(kWhat);

  const size_t number = manifest.chunks.size();
  if (chunk.tensor >= manifest.tensors.size()) {
    in.Fail(fmt::format("chunk {} names a tensor that does not exist", number));
  }
  if (chunk.shard >= shard_count) in.Fail(fmt::format("chunk {} names a shard that does not exist", number));
  const TensorRecord& tensor = manifest.tensors[chunk.tensor];
  if (!Extent{chunk.first_element, elements}.FitsIn(Product(tensor.shape).value())) {
    in.Fail(fmt::format("chunk {} reaches past the end of {}", number, Quoted(tensor.name)));
  }
  return chunk;
}

// Reads the manifest's table of shards. Its entries may come in any order, since each includes its shard's index.
std::vector<ShardRecord> ReadShards(Cursor& in, uint32_t count) {
  constexpr std::string_view kWhat = "a shard record";
  std::vector<ShardRecord> shards(count);
  std::vector<bool> is_read(count);
  for (uint32_t position = 0; position < count; ++position) {
    const auto index = in.Read<uint32_t>(kWhat);
    if (index >= count) in.Fail(fmt::format("a shard record has the index {}, of only {} shards", index, count));
    if (is_read[index]) in.Fail(fmt::format("two shard records have the index {}", index));
    is_read[index] = true;
    shards[index] = {in.Read<uint64_t>(kWhat), in.Read<Digest>(kWhat)};
  }
  return shards;
}

void RequireWholeTensor(const Source& file, const Manifest& manifest, size_t index) {
  const TensorRecord& tensor = manifest.tensors[index];
  const auto fail = [&](std::string_view cause) {
    throw Error(kMalformed, file.name(), fmt::format("tensor {} {}", Quoted(tensor.name), cause), kExportAgain);
  };
  if (!Extent{tensor.first_chunk, tensor.chunk_count}.FitsIn(manifest.chunks.size())) {
    fail("claims chunks past the table's end");
  }
  uint64_t elements = 0;
  for (const ChunkRecord& chunk : std::span(manifest.chunks).subspan(tensor.first_chunk, tensor.chunk_count)) {
    if (chunk.tensor != index) fail("claims another tensor's chunk");
    if (chunk.first_element != elements) fail("has chunks that do not follow each other");
    if (!chunk.extent.FitsIn(manifest.shards[chunk.shard].size)) {
      fail(fmt::format("has a chunk past the end of shard {}", chunk.shard));
    }
    elements += chunk.extent.size / sizeof(float);
  }
  if (Product(tensor.shape) != elements) fail("has chunks that do not add up to it");
}

void AppendTensor(std::string& out, const TensorRecord& tensor) {
  Append<uint8_t>(out, tensor.name.size());
  out += tensor.name;
  Append<uint8_t>(out, tensor.shape.size());
  for (const uint64_t dimension : tensor.shape) Append<uint32_t>(out, dimension);
  Append<uint64_t>(out, Product(tensor.shape).value());
  Append<uint64_t>(out, Product(tensor.shape).value() * sizeof(float));
  Append<uint32_t>(out, tensor.first_chunk);
  Append<uint32_t>(out, tensor.chunk_count);
}

void AppendChunk(std::string& out, const ChunkRecord& chunk, size_t number, const TensorRecord& tensor) {
  const uint64_t elements = chunk.extent.size / sizeof(float);
  const uint64_t row = std::max<uint64_t>(Product(tensor.shape).value() / tensor.shape[0], 1);
  Append<uint32_t>(out, chunk.tensor);
  Append<uint32_t>(out, number - tensor.first_chunk);
  Append<uint64_t>(out, chunk.first_element);
  Append<uint64_t>(out, elements);
  Append<uint32_t>(out, chunk.first_element / row);
  Append<uint32_t>(out, DivideUp(chunk.first_element + elements, row) - chunk.first_element / row);
  Append<uint32_t>(out, chunk.shard);
  Append<uint64_t>(out, chunk.extent.offset);
  Append<Digest>(out, chunk.sha256);
}

}  // namespace

Manifest ParseManifest(const SourcePtr& file) {
  Cursor in(file);
  const Header header = ReadHeader(in);
  RequireRecordsHash(in);

  Manifest manifest{header.source_hash, header.config_hash};
  while (manifest.tensors.size() < header.tensor_count) manifest.tensors.push_back(ReadTensor(in));
  RequireDistinctNames(*file, manifest.tensors);
  while (manifest.chunks.size() < header.chunk_count) {
    manifest.chunks.push_back(ReadChunk(in, manifest, header.shard_count));
  }
  manifest.shards = ReadShards(in, header.shard_count);
  if (in.remaining() != sizeof(Digest)) in.Fail("the records do not end at their hash");
  for (size_t index = 0; index < manifest.tensors.size(); ++index) RequireWholeTensor(*file, manifest, index);
  return manifest;
}

std::string SerialiseManifest(const Manifest& manifest) {
  const auto count = [](const auto& records) { return static_cast<uint32_t>(records.size()); };
  std::string out;
  Append<Header>(out, {Load<std::array<char, 8>>(kMagic.data()), kVersion, kLittleEndianFlag, sizeof(Header),
                       count(manifest.tensors), count(manifest.chunks), count(manifest.shards), kFloat32, 0,
                       manifest.source_hash, manifest.config_hash});
  for (const TensorRecord& tensor : manifest.tensors) AppendTensor(out, tensor);
  for (size_t number = 0; number < manifest.chunks.size(); ++number) {
    AppendChunk(out, manifest.chunks[number], number, manifest.tensors[manifest.chunks[number].tensor]);
  }
  for (size_t index = 0; index < manifest.shards.size(); ++index) {
    Append<uint32_t>(out, index);
    Append<uint64_t>(out, manifest.shards[index].size);
    Append<Digest>(out, manifest.shards[index].sha256);
  }
  Append<Digest>(out, Sha256::Of(AsBytes(out).subspan(sizeof(Header))));
  return out;
}

}  // namespace tensormount::sbgli1
