// Reads SameDiff's .sdnb and .sdz files. A .sdnb has a header, a FlatGraph, the graph's large arrays, and a manifest
// that locates those arrays. A .sdz is a zip of .sdnb files.
#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "formats/flat/array.h"
#include "formats/flat/graph.h"
#include "formats/flat/java_manifest.h"
#include "formats/formats.h"
#include "formats/read_model.h"
#include "formats/unread_bytes.h"
#include "model/layout.h"
#include "source/compose.h"
#include "source/cursor.h"
#include "source/listed_folder.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

constexpr std::string_view kSdnbMagic = "SDNB";
constexpr uint64_t kSdnbHeaderSize = 32;
constexpr std::string_view kNoData = "it was saved without its data";
constexpr std::string_view kSaveAgain = "save the model again";

// Decodes FlatArrays as SDNB files store them (schemas/array.fbs calls this dialect B). The shape field has only the
// dimensions. The data is little-endian, in C or Fortran order, and may be stored outside the graph.
class Arrays {
 public:
  Arrays(const Input& input, flat::Tables& tables, const flat::Blobs& blobs)
      : input_(input), tables_(tables), blobs_(blobs) {}

  void Add(const flat::NamedArray& named, Model& model) {
    const fb::FlatArray* array = named.array;
    const auto blob = blobs_.find(named.name);
    const bool is_blob = named.variable != nullptr && blob != blobs_.end();
    const bool is_saved = named.variable == nullptr || named.variable->role() <= fb::Role::Constant;
    if (!is_blob && array == nullptr) {
      if (is_saved) model.skipped.push_back({named.name, std::string(kNoData)});
      return;
    }
    const std::vector<int64_t> dimensions = tables_.Numbers(is_blob ? named.variable->shape() : array->shape());
    Shape shape(dimensions.begin(), dimensions.end());
    const SourcePtr data = is_blob ? Slice(input_.file, blob->second) : flat::StorageOf(tables_, *array);
    if (data->size() == 0 && (!is_saved || Product(shape) != 0)) {
      if (is_saved && shape.empty()) {
        rank_zero_.insert(named.name);
        shape = {0};
      } else {
        describes_unsaved_ = true;
        if (is_saved) {
          const bool is_lost = array != nullptr && array->appended_size() > 0;
          model.skipped.push_back(
              {named.name, std::string(kNoData), is_lost ? Skipped::Kind::kLost : Skipped::Kind::kWeight});
        }
        return;
      }
    }
    if (is_blob && array != nullptr && array->appended_size() == 0) describes_unsaved_ = true;
    AddTensor(named.name, is_blob ? named.variable->type() : array->type(), shape, data,
              array != nullptr && array->byte_order() == 1, model);
  }

  // Lists the arrays that have no dimensions and no data as skipped, if they may be scalars whose values were lost.
  // Such an array is normally just ND4J's empty array. But one early SDNB writer saved scalars without their values,
  // and those scalars look the same. That writer also left placeholder arrays, without data, for other variables.
  // `describes_unsaved_` is true if the file has such placeholders.
  void ResolveEmptyScalars(Model& model) const {
    if (!describes_unsaved_) return;
    std::erase_if(model.tensors, [&](const Tensor& tensor) { return rank_zero_.contains(tensor.name); });
    for (const std::string& name : rank_zero_) model.skipped.push_back({name, std::string(kNoData)});
  }

 private:
  void AddTensor(const std::string& name, fb::ElementType type, const Shape& shape, SourcePtr data, bool is_fortran,
                 Model& model) const {
    const DType* dtype = TypeOfCode(flat::kTypes, type);
    if (dtype == nullptr) {
      model.skipped.push_back(flat::Unservable(name, type));
      return;
    }
    if (dtype->BytesFor(shape) != data->size()) {
      tables_.Fail(fmt::format("gives {} {} bytes, which is not {} of {}", Quoted(name), data->size(), ShapeText(shape),
                               dtype->name));
    }
    if (is_fortran) data = Gather(data, dtype->block_bytes, shape, ColumnMajorStrides(shape), input_.runtime);
    model.tensors.push_back({name, dtype, shape, std::move(data)});
  }

  const Input& input_;
  flat::Tables& tables_;
  const flat::Blobs& blobs_;
  std::set<std::string> rank_zero_;
  bool describes_unsaved_ = false;
};

Model ReadSdnbFile(const Input& input) {
  // Skip the magic and the version, which has always been 1.
  Cursor in(input.file, kSdnbMagic.size() + sizeof(uint32_t));
  in.set_byte_order(std::endian::big);
  const Extent manifest{in.Read<uint64_t>("the header"), in.Read<uint64_t>("the header")};
  if (manifest.offset == UINT64_MAX || manifest.size == UINT64_MAX) in.FailAt(8, "saving was cut short", kSaveAgain);
  if (!manifest.FitsIn(input.file->size())) {
    in.FailAt(input.file->size(), "the file ends before its manifest does", kFetchAgain);
  }
  const flat::Blobs blobs = manifest.size == 0 ? flat::Blobs() : flat::ReadJavaManifest(input.file, manifest.offset);

  // The graph's length is not stored. It ends at the first large array, at the manifest, or at the end of the file.
  uint64_t graph_end = manifest.size == 0 ? input.file->size() : manifest.offset;
  for (const auto& blob : blobs) graph_end = std::min(graph_end, blob.second.offset);
  flat::Tables tables(Slice(input.file, {kSdnbHeaderSize, graph_end - kSdnbHeaderSize}), "the graph", input.runtime);
  Arrays arrays(input, tables, blobs);
  Model model = flat::ReadGraph(tables, tables.Root<flat::Table>(),
                                [&](const flat::NamedArray& named, Model& to) { arrays.Add(named, to); });
  arrays.ResolveEmptyScalars(model);
  tables.Remember();
  std::erase_if(model.metadata,
                [](const MetadataEntry& entry) { return entry.key == "shard.index" || entry.key == "shard.type"; });
  if (manifest.size > 0) NoteTrailing(input.file, manifest.end(), model);
  return model;
}

bool RecogniseSdnb(const Probe& probe) { return probe.head.starts_with(kSdnbMagic); }

// For a name like x.shard1-of-3.sdnb, returns the names of all the shards. For any other name, returns an empty list.
std::vector<std::string> ShardNames(const Input& input) {
  const std::string name = WithoutWrapperSuffix(input.name);
  if (MatchesGlob("*.shard*-of-N.sdnb", name)) {
    throw Error(kMalformed, input.file->name(), "saving this set was cut short", kSaveAgain);
  }
  if (!MatchesGlob("*.shard[0-9]*-of-[0-9]*.sdnb", name)) return {};
  const uint64_t count = ParseWhole(Path(name.substr(name.rfind("-of-") + 4)).stem().native()).value_or(0);
  RequireAtMost(count, kMaxShards, "shards", input.file->name());
  std::vector<std::string> names;
  while (names.size() < count) {
    names.push_back(fmt::format("{}.shard{}-of-{}.sdnb", name.substr(0, name.rfind(".shard")), names.size(), count));
  }
  return names;
}

Model ReadSdnb(const Input& input) {
  const std::vector<std::string> names = ShardNames(input);
  if (names.empty()) return ReadSdnbFile(input);
  Model model = ReadSiblings(input, names, [](const Input& shard, size_t) { return ReadSdnbFile(shard); });
  // A name can occur twice: shard 0 lists every variable, even if the variable's data is in a later shard. Keep the
  // last entry for each name, since that entry has the data.
  std::set<std::string> seen;
  const auto keep_last = [&](auto& items) {
    std::ranges::reverse(items);
    std::erase_if(items, [&](const auto& item) { return !seen.insert(item.name).second; });
    std::ranges::reverse(items);
  };
  keep_last(model.tensors);
  keep_last(model.skipped);
  return model;
}

bool IsSdnb(const SourcePtr& archive, const ZipMember& member) {
  return LocatedMember(archive, member).Peek(kSdnbMagic.size()).text() == kSdnbMagic;
}

bool RecogniseSdz(const SourcePtr& archive, std::span<const ZipMember> members) {
  constexpr size_t kMaxMembers = 1000;  // As in ND4J's own loader.
  return std::ranges::any_of(members.first(std::min(members.size(), kMaxMembers)), [&](const ZipMember& member) {
    return member.name.ends_with(".sdnb") || UnlessDamaged([&] { return IsSdnb(archive, member); }).value_or(false);
  });
}

Model ReadSdz(const Input& input, std::vector<ZipMember>& members) {
  const auto inside = std::make_shared<ListedFolder>(input.file->name());
  std::erase_if(members, [&](const ZipMember& member) {
    if (!IsSdnb(input.file, member)) return false;
    return inside->AddFile(Path(member.name).filename(), member.size,
                           [file = LocatedMember(input.file, member).OpenToParse(input.runtime)] { return file; });
  });
  const std::vector<FolderEntry> files = inside->Files();
  if (files.empty()) throw Error(kMalformed, input.file->name(), "its SDNB members have no usable names", kSaveAgain);
  Model model = ReadSdnb({inside, files.front().name, inside->Open(files.front().name), input.runtime});
  if (model.files.size() + 1 != files.size()) {
    throw Error(kUnsupported, input.file->name(), "it holds more than one model", "unzip it, and open one");
  }
  model.files.clear();
  return model;
}

}  // namespace

constexpr UsualName kSdnbNames[] = {{"*.sdnb"}};
const Format kSdnb = {.recognise = RecogniseSdnb, .read = ReadSdnb, .members = ShardNames, .names = kSdnbNames};
const ArchiveFormat kSdz = {RecogniseSdz, ReadSdz};

}  // namespace tensormount
