#include "pack/format/manifest.h"

#include "base/text.h"
#include "pack/format/parity.h"
#include "pack1_generated.h"

namespace tensormount::pack {
namespace {

constexpr std::array<std::string_view, 7> kFeatures = {"narrow", "references", "bases", "parity",
                                                       "fast",   "predicted",  "plain"};

class Parser {
 public:
  Parser(const Header& header, ByteSpan bytes, const std::string& name)
      : header_{.version = header.version, .manifest_size = header.manifest_size, .sha256 = header.sha256},
        bytes_(bytes),
        name_(name),
        budget_(bytes.size()) {}

  Manifest ParseVersion1() && {
    const auto& root = Root<fb::pack1::Manifest>();
    for (const fb::pack1::Shard* shard : *root.shards()) {
      const auto number = static_cast<uint32_t>(out_.shards.size());
      const Header later{.version = 1, .shard = number, .sha256 = DigestOf(*shard->sha256())};
      out_.shards.push_back({Text(*shard->suffix()), number == 0 ? header_ : later, {}, shard->size()});
    }
    Require(reinterpret_cast<uintptr_t>(root.chunks()->Data()) % alignof(fb::pack1::Chunk) == 0);
    for (const fb::pack1::Chunk* old : *root.chunks()) {
      const auto coding = static_cast<Coding>(old->codec());
      const Chunk chunk{.stored_hash = DigestOf(old->sha256()),
                        .fast_hash = old->decoded_hash(),
                        .offset = old->offset(),
                        .shard = old->shard(),
                        .stored_size = old->stored_size(),
                        .size = old->size(),
                        .coding = coding,
                        .planes = old->planes(),
                        .rotated = static_cast<uint8_t>(old->rotated())};
      Require(coding <= Coding::Zstd && chunk.shard < out_.shards.size() && chunk.offset <= kMaxSize);
      uint64_t& end = out_.shards[chunk.shard].payload.size;
      end = std::max(end, out_.chunks.emplace_back(chunk).stored().end());
    }
    ValidateChunks();
    for (const flatbuffers::String* path : *root.folders()) out_.folders.push_back({Text(*path)});
    for (const fb::pack1::File* file : *root.files()) out_.files.push_back({Text(*file->path()), List(file->chunks())});
    return std::move(out_);
  }

  Manifest ParseVersion2() && {
    const auto& root = Root<fb::pack::Manifest>();
    ParseFeatures(*root.features());
    out_.shard_limit = root.shard_limit();
    out_.gap = root.gap();
    out_.data_size = root.data_size();
    out_.parity = root.parity();
    ParseShards(Copied<uint64_t>(root.payload_sizes()));
    out_.chunks = Copied<Chunk>(root.chunks());
    out_.parts = Copied<Part>(root.parts());
    ValidateChunks();
    for (const fb::pack::Folder* folder : *root.folders()) {
      out_.folders.push_back({Text(*folder->path()), StampOf(folder->stamp())});
    }
    for (const fb::pack::File* file : *root.files()) out_.files.push_back(ParseFile(*file));
    for (const fb::pack::BaseFile* file : *root.base_files()) out_.base_files.push_back(ParseBaseFile(*file));
    return std::move(out_);
  }

 private:
  void Require(bool holds) const {
    if (!holds) throw Error(kMalformed, name_, "the pack's manifest is malformed", "pack the model again");
  }

  template <typename Table>
  const Table& Root() const {
    Require(flatbuffers::Verifier(bytes_.data(), bytes_.size(), 8, 16'000'000).VerifyBuffer<Table>());
    return *flatbuffers::GetRoot<Table>(bytes_.data());
  }

  // Deducts `size` from an allocation budget, which starts at the manifest's own size. Without this limit, many tables
  // could point at one long vector, and so make the parser allocate far more memory than the manifest has bytes.
  void Charge(uint64_t size) {
    Require(size <= budget_);
    budget_ -= size;
  }

  std::string Text(const flatbuffers::String& text) {
    Charge(text.size());
    return text.str();
  }

  std::string TextIfAny(const flatbuffers::String* text) { return text != nullptr ? Text(*text) : ""; }

  template <typename Ours, typename InFile>
  std::vector<Ours> Copied(const flatbuffers::Vector<InFile>* vector) {
    static_assert(sizeof(Ours) == sizeof(std::remove_pointer_t<InFile>));
    if (vector == nullptr || vector->size() == 0) return {};
    Charge(vector->size() * sizeof(Ours));
    std::vector<Ours> ours(vector->size());
    std::memcpy(static_cast<void*>(ours.data()), vector->Data(), ours.size() * sizeof(Ours));
    return ours;
  }

  ChunkList List(const flatbuffers::Vector<uint32_t>* numbers) {
    ChunkList list;
    for (const uint32_t number : Copied<uint32_t>(numbers)) {
      Require(number < out_.chunks.size());
      list.Append(number, out_.chunks[number].size);
    }
    return list;
  }

  static Digest DigestOf(const auto& hash) { return Load<Digest>(&hash); }

  static std::optional<Stamp> StampOf(const fb::pack::Stamp* at) {
    if (at == nullptr) return std::nullopt;
    const auto stamp = Load<fb::pack::Stamp>(at);
    return Stamp{{stamp.seconds(), stamp.nanoseconds() % 1'000'000'000}, stamp.permissions() & ACCESSPERMS};
  }

  void ParseFeatures(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& features) {
    for (const flatbuffers::String* feature : features) {
      out_.uses_predictions |= feature->string_view() == "predicted";
      if (std::ranges::count(kFeatures, feature->string_view()) > 0) continue;
      throw Error(kUnsupported, name_,
                  "this pack needs the feature " + Quoted(feature->string_view()) + ", which this release lacks",
                  "update tensormount");
    }
  }

  void ParseShards(const std::vector<uint64_t>& payload_sizes) {
    CheckedSize stream_size = 0;
    for (const uint64_t size : payload_sizes) {
      Header header = header_;
      header.shard = out_.shards.size();
      header.shard_count = payload_sizes.size();
      const Extent payload{sizeof(Header) + (header.shard == 0 ? header.manifest_size : 0), size};
      const uint64_t after = (header.shard + 1 == header.shard_count ? header.manifest_size : 0) + sizeof(Header);
      out_.shards.push_back({SuffixOf(header.shard), header, payload, payload.end() + after});
      stream_size = Add(stream_size, size);
    }
    Require(stream_size && out_.parity <= kCellsPerGroup && out_.data_size <= kMaxSize / 4 &&
            Extent{out_.gap, kGapSize}.FitsIn(out_.data_size));
    Require(stream_size == out_.data_size + ParityLayout(out_.data_size, out_.parity).size());
  }

  void ValidateChunks() const {
    Require(!out_.shards.empty());
    uint64_t parts_in_use = 0;
    for (const Chunk& chunk : out_.chunks) {
      Require(chunk.size > 0 && std::max(chunk.size, chunk.stored_size) <= kLargestChunk &&
              chunk.coding <= Coding::MAX && (chunk.coding != Coding::Deflate || header_.version == 1) &&
              chunk.shard < out_.shards.size());
      const Extent payload = out_.shards[chunk.shard].payload;
      Require(chunk.coding == Coding::Copy || (chunk.offset >= payload.offset && chunk.stored().FitsIn(payload.end())));
      if (!chunk.is_predicted()) continue;
      parts_in_use += chunk.part_count;
      Require(out_.uses_predictions && parts_in_use <= out_.parts.size() &&
              Extent{chunk.reference_offset, chunk.part_count}.FitsIn(out_.parts.size()) &&
              out_.PredictionOf(chunk).IsValidFor(chunk.size));
    }
  }

  Manifest::File ParseFile(const fb::pack::File& in) {
    Manifest::File file{Text(*in.path()),
                        List(in.chunks()),
                        DigestOf(*in.sha256()),
                        StampOf(in.stamp()),
                        std::nullopt,
                        Copied<Extent>(in.header_ranges()),
                        List(in.header_chunks()),
                        Copied<Sketch>(in.sketches()),
                        TextIfAny(in.origin()),
                        Copied<Landmark>(in.landmarks())};
    if (in.link() != 0) {
      file.link = in.link() - 1;
      Require(*file.link < out_.files.size() && !out_.files[*file.link].link && file.chunks.size() == 0);
    }
    uint64_t end = 0;
    uint64_t header_size = 0;
    for (const Extent range : file.header_ranges) {
      Require(range.offset >= end && range.FitsIn(file.chunks.size()));
      end = range.end();
      header_size += range.size;
    }
    Require(header_size == file.header_chunks.size());
    for (const Sketch& sketch : file.sketches) Require(sketch.extent.FitsIn(file.chunks.size()));
    // Drop invalid `Landmark`s rather than failing. They only help a writer to find related tensors, and a newer
    // release may write them for element types that we do not know.
    std::erase_if(file.landmarks, [&](const Landmark& landmark) {
      return landmark.type > ElementType::MAX || TraitsOf(landmark.type).widen == nullptr ||
             !landmark.extent.FitsIn(file.chunks.size()) ||
             !Extent{landmark.position, Landmark::kValues}.FitsIn(
                 TraitsOf(landmark.type).ElementsIn(landmark.extent.size));
    });
    return file;
  }

  Manifest::BaseFile ParseBaseFile(const fb::pack::BaseFile& in) {
    Manifest::BaseFile file{DigestOf(*in.sha256()), in.size(), Text(*in.pack_name()), Text(*in.path())};
    if (in.version_1_manifest() != nullptr) file.version_1_manifest = DigestOf(*in.version_1_manifest());
    if (const fb::pack::PlainFile* plain = in.plain())
      file.plain = {plain->sample_hash(), TextIfAny(plain->repository()), TextIfAny(plain->revision())};
    Require(IsContainedPath(file.pack_name) && file.pack_name.find('/') == std::string::npos);
    return file;
  }

  // The shard's header, with `shard` and `shard_count` set to 0. Those two fields could be damaged without making the
  // manifest's hash check fail, so the parser does not trust them.
  const Header header_;
  const ByteSpan bytes_;
  const std::string& name_;
  uint64_t budget_;
  Manifest out_;
};

}  // namespace

void ChunkList::Append(uint32_t number, uint32_t size) {
  numbers_.push_back(number);
  ends_.push_back(this->size() + size);
}

Block ChunkList::At(uint64_t offset) const {
  const size_t position = std::ranges::upper_bound(ends_, offset) - ends_.begin();
  const uint64_t start = position == 0 ? 0 : ends_[position - 1];
  return {position, {start, ends_[position] - start}};
}

std::vector<Block> ChunkList::Overlapping(Extent extent) const {
  std::vector<Block> blocks;
  for (uint64_t offset = extent.offset; offset < extent.end(); offset = blocks.back().extent.end())
    blocks.push_back(At(offset));
  return blocks;
}

std::optional<uint32_t> Manifest::Find(const BaseFile& wanted) const {
  const bool is_recorded_pack = header().sha256 == wanted.version_1_manifest;
  for (uint32_t index = 0; index < files.size(); ++index) {
    const File& file = files[index];
    const bool is_same = file.sha256 ? file.sha256 == wanted.sha256 : is_recorded_pack && file.path == wanted.path;
    if (is_same && !file.link && file.chunks.size() == wanted.size) return index;
  }
  return std::nullopt;
}

std::vector<Reference> Manifest::ReferencesOf(const Chunk& chunk) const {
  if (chunk.has_reference()) return {{chunk.reference_file, chunk.reference()}};
  std::vector<Reference> references;
  for (const Part& part : chunk.is_predicted() ? PredictionOf(chunk).parts : std::span<const Part>()) {
    if (part.type != ElementType::Zero) references.push_back({part.file, part.extent()});
  }
  return references;
}

Manifest ParseManifest(const Header& header, ByteSpan bytes, const std::string& name) {
  Parser parser(header, bytes, name);
  return header.version == 1 ? std::move(parser).ParseVersion1() : std::move(parser).ParseVersion2();
}

}  // namespace tensormount::pack
