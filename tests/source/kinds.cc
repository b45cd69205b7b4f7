#include "source/kinds.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "derive/dequantize/recipe.h"
#include "formats/hdf5/chunks.h"
#include "formats/protobuf.h"
#include "formats/pytorch/blob.h"
#include "model/assemble.h"
#include "model/layout.h"
#include "model/sparse.h"
#include "ops/pack.h"
#include "pack/pack.h"
#include "remote/remote.h"
#include "source/borrowed.h"
#include "source/checked.h"
#include "source/compose.h"
#include "source/decompress.h"
#include "source/listed_folder.h"
#include "source/local.h"
#include "source/zstd_chunks.h"
#include "store/new_pack.h"
#include "store/stored_file.h"

namespace tensormount::test {
namespace {

SourcePtr Stored(const Materials& from) { return from.store(std::string(from.bytes)); }

SourcePtr OnDisk(const Materials& from) {
  File(from.folder / "file", O_WRONLY | O_CREAT | O_TRUNC).Write(AsBytes(from.bytes));
  return LocalFolder(from.folder, from.runtime)->Open("file");
}

SourcePtr OnServer(const Materials& from) {
  const auto [folder, file] = remote::OpenUrl(from.servers.emplace_back(std::string(from.bytes)).url(), from.runtime);
  return folder->Open(file);
}

SourcePtr Sliced(const Materials& from) {
  return Slice(from.store("abc" + std::string(from.bytes) + "d"), {3, from.bytes.size()});
}

SourcePtr Joined(const Materials& from) {
  const SourcePtr rest = from.store(std::string(from.bytes.substr(7)));
  return Concat({Literal(std::string(from.bytes.substr(0, 7))), Zeros(0), Slice(rest, {0, 70'000}),
                 Slice(rest, {70'000, rest->size() - 70'000})});
}

SourcePtr WithCopy(const Materials& from) {
  return Compared(from.store(std::string(from.bytes)), {Literal(std::string(from.bytes))},
                  [](const Source& copy) { return Error(kCorrupt, copy.name(), "the copies differ", kFetchAgain); });
}

SourcePtr InCallersMemory(const Materials& from) { return Borrowed(AsBytes(from.bytes)); }

SourcePtr Renamed(const Materials& from) { return AsOpaqueFile(from.store(std::string(from.bytes)), "other"); }

SourcePtr Swapped(const Materials& from) {
  std::string stored(from.bytes);
  for (auto word = stored.begin(); word != stored.end(); word += 4) std::reverse(word, word + 4);
  return FromBigEndian(from.store(stored), dtypes::kF32);
}

SourcePtr Transposed(const Materials& from) {
  const Shape shape = {from.bytes.size() / 512 / 8, 512};
  std::string stored(from.bytes.size(), '\0');
  for (size_t at = 0; at < from.bytes.size() / 8; ++at) {
    from.bytes.copy(&stored[(at % 512 * shape[0] + at / 512) * 8], 8, at * 8);
  }
  return Gather(from.store(stored), 8, shape, ColumnMajorStrides(shape), from.runtime);
}

SourcePtr Computed(const Materials& from) {
  const Tensor floats{"w", &dtypes::kF32, {from.bytes.size() / 4096, 1024}, from.store(std::string(from.bytes))};
  return derive::Recipe(floats, from.runtime).As(dtypes::kF32).data;
}

SourcePtr Assembled(const Materials& from) {
  const Shape shape = {from.bytes.size()};
  Boxes boxes(1);
  boxes.Add(Shape{7}, Shape{shape[0] - 7});
  boxes.Add(Shape{0}, Shape{7});
  const std::vector parts = {from.store(std::string(from.bytes.substr(7))),
                             Literal(std::string(from.bytes.substr(0, 7)))};
  return Assemble(shape, 1, boxes, Arrangement::Of(shape, boxes), ContentsOf(parts));
}

SourcePtr WithCrc(const Materials& from) {
  return CheckCrc32(Stored(from), Crc32(AsBytes(from.bytes)), "it", from.runtime);
}

SourcePtr InChunks(const Materials& from, uint64_t chunk_size) {
  const SourcePtr stored = Stored(from);
  std::vector<HashedChunk> chunks;
  for (uint64_t offset = 0; offset < stored->size(); offset += chunk_size) {
    const Extent extent = Extent{offset, chunk_size}.Overlap({0, stored->size()});
    chunks.push_back({stored, extent, Sha256::Of(AsBytes(from.bytes.substr(offset, extent.size)))});
  }
  return CheckSha256(chunks, "it", from.runtime);
}

// Only a chunk of over 4 MiB is large.
SourcePtr InLargeChunk(const Materials& from) {
  const std::string padded = std::string(4 * kMiB, 'x') + std::string(from.bytes);
  return Slice(InChunks({padded, from.store, from.runtime, from.folder, from.servers}, padded.size()),
               {4 * kMiB, from.bytes.size()});
}

SourcePtr InZip(const Materials& from) {
  return Inflate(from.store(Deflated(from.bytes, -15)), from.bytes.size(), Crc32(AsBytes(from.bytes)), "it",
                 from.runtime);
}

SourcePtr InZstd(const Materials& from) {
  return Decompress({from.store(ZstdFrames(from.bytes, 256 * kKiB)), Codec::kZstd, "it"}, from.runtime);
}

SourcePtr InZstdChunk(const Materials& from) {
  return ZstdChunks(from.runtime).Open(from.store(ZstdWithoutChecksum(from.bytes)), from.bytes.size(), "it");
}

SourcePtr InHdf5Chunk(const Materials& from) {
  const SourcePtr stored = from.store(Deflated(from.bytes, 15));
  return hdf5::JoinChunks({.name = "w",
                           .file = stored,
                           .shape = {from.bytes.size()},
                           .chunk_shape = {from.bytes.size()},
                           .fill_value = std::string(1, '\0'),
                           .pipeline = hdf5::Pipeline({{hdf5::Pipeline::Id::kDeflate}}),
                           .chunks = {{{0, stored->size()}}}},
                          from.runtime);
}

SourcePtr InProtobuf(const Materials& from) {
  std::string message;
  for (size_t at = 0; at < from.bytes.size(); at += 64) message.append("\x0a\x40").append(from.bytes.substr(at, 64));
  const protobuf::Numbers numbers({0, message.size()}, 1, protobuf::Wire::kFixed64);
  return protobuf::AsElements(from.store(message), numbers, from.bytes.size() / 8, 8, "it", from.runtime);
}

SourcePtr Lazy(const Materials& from) {
  return Deferred(from.bytes.size(), "file", [file = Sliced(from)] { return file; });
}

SourcePtr InPickle(const Materials& from) {
  std::string text;
  for (const uint8_t byte : AsBytes(from.bytes)) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte & (byte >= 0x80 ? 0xBF : 0xFF));
  }
  return pickle::Decoded({from.store(text), pickle::Blob::Encoding::kLatin1}, from.bytes.size(), from.runtime);
}

SourcePtr Scattered(const Materials& from) {
  const Shape shape = {from.bytes.size() / 8};
  std::string places;
  for (uint64_t place = 0; place < shape[0]; ++place) Append<uint64_t>(places, place);
  return Scatter({"", &dtypes::kI64, shape, from.store(std::string(from.bytes))},
                 {"", &dtypes::kI64, shape, Literal(places)}, shape, from.runtime);
}

SourcePtr InPack(const Materials& from) {
  File(from.folder / "file", O_WRONLY | O_CREAT | O_TRUNC).Write(AsBytes(from.bytes));
  Job job;
  PackSource(from.folder, {}, {.excluded = {"pack"}}, {from.folder / "pack", true}, *Runtime::Start(), job);
  const SourcePtr stored = from.store(ReadAll(*LocalFolder(from.folder, from.runtime)->Open("pack")));
  const auto folder = std::make_shared<ListedFolder>("");
  folder->AddFile("pack", stored->size(), [stored] { return SourcePtr(stored); });
  return pack::OpenPack(folder, "pack", {}, from.runtime).files->Open("file");
}

// A model's header is kept twice.
SourcePtr InPackedModel(const Materials& from) {
  const std::string header =
      fmt::format(R"({{"w":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})", from.bytes.size());
  std::string model;
  Append<uint64_t>(model, header.size());
  model.append(header).append(from.bytes);
  return Slice(InPack({model, from.store, from.runtime, from.folder, from.servers}),
               {8 + header.size(), from.bytes.size()});
}

SourcePtr InStore(const Materials& from) {
  const store::Store kept(from.folder / "store");
  kept.Create();
  Job job;
  const store::NewPack pack(kept, {"file", Literal(std::string(from.bytes))}, {}, 0, *Runtime::Start(), job);
  pack.Commit();
  return std::make_shared<store::StoredFiles>(kept, from.runtime)->Get(pack.sha256(), from.bytes.size());
}

}  // namespace

const std::vector<SourceKind>& SourceKinds() {
  static const std::vector<SourceKind> kinds = {
      {"LiteralSource", [](const Materials& from) { return Literal(std::string(from.bytes)); }},
      {"LocalFile", OnDisk},
      {"ServerFile", OnServer},
      {"SliceSource", Sliced},
      {"ConcatSource", Joined},
      {"ComparedSource", WithCopy},
      {"NamedSource_Opaque", Renamed},
      {"BorrowedMemory", InCallersMemory},
      {"ConvertedSource", Swapped},
      {"GatheredSource", Transposed},
      {"ComputedSource", Computed},
      {"Crc32Source", WithCrc},
      {"Sha256Source", [](const Materials& from) { return InChunks(from, 300'000); }},
      {"LargeChunk", InLargeChunk},
      {"DecompressedSource_Zip", InZip},
      {"DecompressedSource_Zstd", InZstd},
      {"Chunk_Zstd", InZstdChunk},
      {"FilteredChunk", InHdf5Chunk},
      {"ElementSource", InProtobuf},
      {"EscapedBlobSource", InPickle},
      {"ScatteredSource", Scattered},
      {"NamedSource", [](const Materials& from) { return AsFile(Sliced(from), "member", {}); }},
      {"DeferredSource", Lazy},
      {"AssembledSource", Assembled},
      {"PackedFile", InPack},
      {"FileWithSpareHeader", InPackedModel},
      {"StoredFile", InStore},
  };
  return kinds;
}

}  // namespace tensormount::test
