#include "formats/orbax/zarr_metadata.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/json_input.h"
#include "formats/numpy/array.h"
#include "formats/pytorch/tensors.h"
#include "model/limits.h"

namespace tensormount::orbax {
namespace {

using Field = simdjson::simdjson_result<simdjson::dom::element>;

bool IsAbsentOrNull(const Field& field) { return field.error() != simdjson::SUCCESS || field.is_null(); }

bool IsZero(const Field& field) {
  if (IsAbsentOrNull(field)) return false;
  const std::string text = simdjson::minify(field.value_unsafe());
  return text == "0" || text == "0.0" || text == "false" || text == "[0.0,0.0]";
}

class MetadataReader {
 public:
  explicit MetadataReader(const Source& file) : file_(file), json_(file, {0, file.size()}, "an array's metadata") {}

  ZarrMetadata ReadVersion2() && {
    const simdjson::dom::object root = json_.root();
    ReadGrid(2, root["chunks"]);
    const std::string_view type = root["dtype"].is_array() ? "records" : TextOf(root["dtype"], "dtype");
    const bool is_numpy_type = type.find_first_of("<>|") == 0;
    SetType(type, is_numpy_type ? TypeOfCode(kNumPyTypes, type.substr(1)) : pytorch::TypeNamed(type));
    array_.is_big_endian = type.starts_with('>');
    array_.is_column_major = IsNonDefault(root["order"], "order", "C", "F");
    if (IsNonDefault(root["dimension_separator"], "dimension_separator", ".", "/")) array_.separator = '/';
    if (!IsAbsentOrNull(root["compressor"])) SetCompression(TextOf(root["compressor"]["id"], "compressor"));
    if (!IsAbsentOrNull(root["filters"]) && !ListOf(root["filters"], "filters").empty()) Refuse("it has Zarr filters");
    return std::move(array_);
  }

  ZarrMetadata ReadVersion3() && {
    const simdjson::dom::object root = json_.root();
    if (TextOf(root["chunk_grid"]["name"], "chunk_grid") != "regular") Refuse("its grid of chunks is not regular");
    ReadGrid(3, root["chunk_grid"]["configuration"]["chunk_shape"]);
    const std::string_view type = TextOf(root["data_type"], "data_type");
    SetType(type, pytorch::TypeNamed(type));

    const Field keys = root["chunk_key_encoding"];
    array_.has_key_prefix = !IsNonDefault(keys["name"], "chunk_key_encoding", "default", "v2");
    const std::string_view usual = array_.has_key_prefix ? "/" : ".";
    const std::string_view other = array_.has_key_prefix ? "." : "/";
    array_.separator =
        IsNonDefault(keys["configuration"]["separator"], "separator", usual, other) ? other[0] : usual[0];

    const Field transformers = root["storage_transformers"];
    if (!IsAbsentOrNull(transformers) && !ListOf(transformers, "storage_transformers").empty())
      Refuse("it has Zarr storage transformers");
    std::vector<Field> codecs = ListOf(root["codecs"], "codecs");
    if (codecs.size() == 1 && NameOfCodec(codecs[0]) == "sharding_indexed") {
      const Field sharding = codecs[0]["configuration"];
      ReadSharding(sharding);
      codecs = ListOf(sharding["codecs"], "codecs");
    }
    array_.is_big_endian = ReadByteOrder(codecs);
    if (codecs.size() > 1) SetCompression(NameOfCodec(codecs[1]));
    if (codecs.size() > 2) RefuseCodec(NameOfCodec(codecs[2]));
    return std::move(array_);
  }

 private:
  [[noreturn]] void FailField(std::string_view name) const {
    throw Error(kMalformed, file_.name(), fmt::format("an array's metadata has no valid {}", Quoted(name)),
                kFetchAgain);
  }
  [[noreturn]] void Refuse(std::string_view cause,
                           std::string_view remedy = "save it again with Orbax's defaults") const {
    throw Error(kUnsupported, file_.name(), cause, remedy);
  }
  [[noreturn]] void RefuseCodec(std::string_view name) const {
    Refuse(fmt::format("its codec {} is not supported", Quoted(name)));
  }

  std::string_view TextOf(const Field& field, std::string_view name) const {
    std::string_view text;
    if (field.get(text) != simdjson::SUCCESS) FailField(name);
    return text;
  }

  // Reads a field whose value must be `first` (the default) or `second`. Returns true if it is `second`.
  bool IsNonDefault(const Field& field, std::string_view name, std::string_view first, std::string_view second) const {
    const std::string_view text = IsAbsentOrNull(field) ? first : TextOf(field, name);
    if (text != first && text != second) FailField(name);
    return text == second;
  }

  std::vector<Field> ListOf(const Field& field, std::string_view name) const {
    simdjson::dom::array list;
    if (field.get(list) != simdjson::SUCCESS) FailField(name);
    std::vector<Field> items;
    for (const simdjson::dom::element item : list) items.emplace_back(simdjson::dom::element(item));
    return items;
  }

  Shape ShapeOf(const Field& field, std::string_view name) const {
    Shape shape;
    for (const Field& size : ListOf(field, name)) {
      if (size.get(shape.emplace_back()) != simdjson::SUCCESS || shape.back() > kMaxSize) FailField(name);
    }
    RequireAtMost(shape.size(), kMaxDimensions, "dimensions", file_.name());
    return shape;
  }

  Shape ChunkShapeOf(const Field& field) const {
    Shape shape = ShapeOf(field, "chunk shape");
    if (shape.size() != array_.shape.size() || Product(shape).value_or(0) == 0) FailField("chunk shape");
    return shape;
  }

  void ReadGrid(uint64_t version, const Field& value_shape) {
    uint64_t recorded = 0;
    if (json_.root()["zarr_format"].get(recorded) != simdjson::SUCCESS || recorded != version) FailField("zarr_format");
    array_.shape = ShapeOf(json_.root()["shape"], "shape");
    array_.value_shape = ChunkShapeOf(value_shape);
    array_.chunk_shape = array_.value_shape;
    array_.fills_with_zeros = IsZero(json_.root()["fill_value"]);
  }

  void SetType(std::string_view name, const DType* dtype) {
    array_.narrow_bits = name == "int4" ? 4 : name == "int2" ? 2 : 0;
    array_.dtype = array_.narrow_bits > 0 ? &dtypes::kI8 : dtype;
    if (array_.dtype == nullptr || array_.dtype->block_elements > 1 || array_.dtype->kind == DType::Kind::kQuantised)
      Refuse(fmt::format("its type {} is not supported", Quoted(name)), "save it in a wider type");
    if (!array_.dtype->BytesFor(array_.shape) || !array_.dtype->BytesFor(array_.value_shape)) FailField("shape");
  }

  void SetCompression(std::string_view name) {
    if (name != "zstd" && name != "gzip") RefuseCodec(name);
    array_.compression = name == "zstd" ? Codec::kZstd : Codec::kGzip;
  }

  std::string_view NameOfCodec(const Field& codec) const {
    return TextOf(codec.is_string() ? codec : codec["name"], "codecs");
  }

  // Returns true if the elements are big-endian. The first codec in `codecs` must be Zarr's "bytes" codec, which gives
  // the byte order.
  bool ReadByteOrder(const std::vector<Field>& codecs) const {
    if (codecs.empty()) FailField("codecs");
    if (NameOfCodec(codecs[0]) != "bytes") RefuseCodec(NameOfCodec(codecs[0]));
    return IsNonDefault(codecs[0]["configuration"]["endian"], "endian", "little", "big");
  }

  void ReadSharding(const Field& sharding) {
    array_.chunk_shape = ChunkShapeOf(sharding["chunk_shape"]);
    for (size_t axis = 0; axis < array_.shape.size(); ++axis) {
      if (array_.value_shape[axis] % array_.chunk_shape[axis] != 0) FailField("chunk shape");
    }
    const std::vector<Field> codecs = ListOf(sharding["index_codecs"], "index_codecs");
    if (ReadByteOrder(codecs) || codecs.size() > 2 || (codecs.size() == 2 && NameOfCodec(codecs[1]) != "crc32c"))
      Refuse("the index of its shards has a codec that is not supported");
    array_.shard_index = {.has_checksum = codecs.size() == 2,
                          .is_at_start = IsNonDefault(sharding["index_location"], "index_location", "end", "start")};
  }

  const Source& file_;
  const JsonInput json_;
  ZarrMetadata array_;
};

}  // namespace

ZarrMetadata ZarrMetadata::OfVersion2(const Source& zarray) { return MetadataReader(zarray).ReadVersion2(); }

ZarrMetadata ZarrMetadata::OfVersion3(const Source& zarr_json) { return MetadataReader(zarr_json).ReadVersion3(); }

std::string ZarrMetadata::KeyAt(const Shape& position) const {
  if (position.empty()) return has_key_prefix ? "c" : "0";
  const std::string numbers = fmt::format("{}", fmt::join(position, std::string_view(&separator, 1)));
  return has_key_prefix ? fmt::format("c{}{}", separator, numbers) : numbers;
}

}  // namespace tensormount::orbax
