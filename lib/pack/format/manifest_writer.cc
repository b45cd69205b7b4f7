#include "pack/format/manifest.h"

namespace tensormount::pack {
namespace {

using flatbuffers::FlatBufferBuilder;

// Writes a vector of structs. Our structs have the same layout as the schema's, so each is bit-cast. Do not use
// CreateUninitializedVectorOfStructs instead. It can add as much padding as one whole struct, and would make the
// manifest's size unpredictable.
template <typename InFile, typename Ours>
auto StructsOf(FlatBufferBuilder& builder, const std::vector<Ours>& ours) {
  return builder.CreateVectorOfNativeStructs(
      ours, +[](const Ours& one) { return std::bit_cast<InFile>(one); });
}

// Like StructsOf, but omits the field if the vector is empty. This matters when repairing a pack whose manifest lacks
// the field. The rewritten manifest must fit in the same space as the original.
template <typename InFile, typename Ours>
auto StructsIfAny(FlatBufferBuilder& builder, const std::vector<Ours>& ours) {
  return ours.empty() ? 0 : StructsOf<InFile>(builder, ours);
}

// Holds an optional struct field of a table, because the builder takes such fields by pointer.
template <typename InFile>
class Field {
 public:
  template <typename Ours>
  explicit Field(const std::optional<Ours>& ours) {
    if (ours) value_ = Converted(*ours);
  }
  const InFile* get() const { return value_ ? &*value_ : nullptr; }

 private:
  static InFile Converted(const Digest& digest) { return std::bit_cast<InFile>(digest); }
  static InFile Converted(const Stamp& stamp) {
    return InFile(stamp.modified.tv_sec, stamp.modified.tv_nsec, stamp.permissions);
  }

  std::optional<InFile> value_;
};
using HashField = Field<fb::pack::Hash>;
using StampField = Field<fb::pack::Stamp>;

auto WriteOne(FlatBufferBuilder& builder, const std::string& text) { return builder.CreateString(text); }

auto WriteOne(FlatBufferBuilder& builder, const Manifest::File& file) {
  const auto path = builder.CreateString(file.path);
  const auto chunks = builder.CreateVector(file.chunks.numbers());
  const auto header_ranges = StructsOf<fb::pack::Range>(builder, file.header_ranges);
  const auto header_chunks = builder.CreateVector(file.header_chunks.numbers());
  const auto sketches = StructsOf<fb::pack::Sketch>(builder, file.sketches);
  const auto origin = file.origin.empty() ? 0 : builder.CreateString(file.origin);
  const auto landmarks = StructsIfAny<fb::pack::Landmark>(builder, file.landmarks);
  return fb::pack::CreateFile(builder, path, chunks, HashField(std::optional(file.sha256.value_or(Digest()))).get(),
                              StampField(file.stamp).get(), file.link ? *file.link + 1 : 0, header_ranges,
                              header_chunks, sketches, origin, landmarks);
}

auto WriteOne(FlatBufferBuilder& builder, const Manifest::Folder& folder) {
  return fb::pack::CreateFolderDirect(builder, folder.path.c_str(), StampField(folder.stamp).get());
}

auto WriteOne(FlatBufferBuilder& builder, const Manifest::PlainFile& file) {
  return fb::pack::CreatePlainFileDirect(builder, file.sample_hash, file.repository.c_str(), file.revision.c_str());
}

auto WriteOne(FlatBufferBuilder& builder, const Manifest::BaseFile& file) {
  const auto plain = file.plain ? WriteOne(builder, *file.plain) : 0;
  return fb::pack::CreateBaseFileDirect(builder, HashField(std::optional(file.sha256)).get(), file.size,
                                        file.pack_name.c_str(), file.path.c_str(),
                                        HashField(file.version_1_manifest).get(), plain);
}

template <typename T>
auto WriteAll(FlatBufferBuilder& builder, const std::vector<T>& all) {
  std::vector<decltype(WriteOne(builder, all.front()))> written;
  for (const T& one : all) written.push_back(WriteOne(builder, one));
  return builder.CreateVector(written);
}

std::vector<std::string> FeaturesOf(const Manifest& manifest) {
  std::vector<std::string> features;
  if (std::ranges::count(manifest.chunks, Coding::Narrow, &Chunk::coding) > 0) features.emplace_back("narrow");
  if (std::ranges::any_of(manifest.chunks, &Chunk::has_reference)) features.emplace_back("references");
  if (!manifest.base_files.empty()) features.emplace_back("bases");
  if (manifest.parity > 0) features.emplace_back("parity");
  const auto is_fast = [](const Chunk& chunk) {
    return chunk.coding == Coding::Fast || chunk.coding == Coding::FastDifference;
  };
  if (std::ranges::any_of(manifest.chunks, is_fast)) features.emplace_back("fast");
  if (manifest.uses_predictions) features.emplace_back("predicted");
  if (std::ranges::any_of(manifest.base_files, [](const auto& file) { return file.plain.has_value(); }))
    features.emplace_back("plain");
  return features;
}

}  // namespace

std::string Serialise(const Manifest& manifest) {
  std::vector<uint64_t> payload_sizes;
  for (const Manifest::Shard& shard : manifest.shards) payload_sizes.push_back(shard.payload.size);
  FlatBufferBuilder builder;
  // FlatBuffers normally omits fields that have their default value. Write them all, so that the manifest's size does
  // not depend on its values.
  builder.ForceDefaults(true);
  const auto features = WriteAll(builder, FeaturesOf(manifest));
  const auto files = WriteAll(builder, manifest.files);
  const auto folders = WriteAll(builder, manifest.folders);
  const auto chunks = StructsOf<fb::pack::Chunk>(builder, manifest.chunks);
  const auto base_files = WriteAll(builder, manifest.base_files);
  const auto parts = StructsIfAny<fb::pack::Part>(builder, manifest.parts);
  builder.Finish(fb::pack::CreateManifest(builder, features, files, folders, chunks, base_files,
                                          builder.CreateVector(payload_sizes), manifest.shard_limit, manifest.gap,
                                          manifest.data_size, manifest.parity, parts));
  return std::string(AsText({builder.GetBufferPointer(), builder.GetSize()}));
}

}  // namespace tensormount::pack
