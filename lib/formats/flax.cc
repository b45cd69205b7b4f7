// Reads Flax's MessagePack checkpoints: nested maps, with each array in a MessagePack extension value. The parser is
// our own, because MessagePack libraries need the whole file in memory.
#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/tensors.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/cursor.h"

namespace tensormount {
namespace {

constexpr std::string_view kChunkedMark = "__msgpack_chunked_array__";
// Orbax writes a string with this prefix in place of an array that it stored outside the MessagePack file.
constexpr std::string_view kOrbaxPlaceholder = "PLACEHOLDER://";

// The header of a MessagePack value. Read() consumes a scalar completely. For the other kinds, it leaves the cursor at
// the start of the content.
struct Packed {
  enum class Kind { kScalar, kCount, kText, kBytes, kList, kMap, kExtension };

  static Packed Read(Cursor& in);

  Kind kind = Kind::kScalar;
  uint64_t size = 0;  // For a kCount (an unsigned integer), its value. Otherwise the length of the content.
  std::string text;   // The value of a kScalar, as text.
  int8_t type = 0;    // The type code of a kExtension.
};

Packed Packed::Read(Cursor& in) {
  constexpr std::string_view kWhat = "a value";
  const auto whole = [&](int log_width) -> uint64_t {
    return log_width == 0   ? in.Read<uint8_t>(kWhat)
           : log_width == 1 ? in.Read<uint16_t>(kWhat)
           : log_width == 2 ? in.Read<uint32_t>(kWhat)
                            : in.Read<uint64_t>(kWhat);
  };
  const auto scalar = [](auto value) { return Packed{.text = fmt::format("{}", value)}; };
  const auto extension = [&](uint64_t size) {
    return Packed{.kind = Kind::kExtension, .size = size, .type = in.Read<int8_t>(kWhat)};
  };
  const auto first = in.Read<uint8_t>(kWhat);
  if (first < 0x80) return {Kind::kCount, first};
  if (first < 0x90) return {Kind::kMap, first & 0xFU};
  if (first < 0xA0) return {Kind::kList, first & 0xFU};
  if (first < 0xC0) return {Kind::kText, first & 0x1FU};
  if (first == 0xC0) return {};
  if (first == 0xC1) in.Fail("this is not valid MessagePack", kFetchAgain);
  if (first <= 0xC3) return scalar(first == 0xC3);
  if (first <= 0xC6) return {Kind::kBytes, whole(first - 0xC4)};
  if (first <= 0xC9) return extension(whole(first - 0xC7));
  if (first <= 0xCB) return first == 0xCA ? scalar(in.Read<float>(kWhat)) : scalar(in.Read<double>(kWhat));
  if (first <= 0xCF) return {Kind::kCount, whole(first - 0xCC)};
  if (first <= 0xD3) {
    const int unused_bits = 64 - (8 << (first - 0xD0));
    return scalar(static_cast<int64_t>(whole(first - 0xD0) << unused_bits) >> unused_bits);
  }
  if (first <= 0xD8) return extension(1U << (first - 0xD4));
  if (first <= 0xDB) return {Kind::kText, whole(first - 0xD9)};
  if (first <= 0xDF) return {first <= 0xDD ? Kind::kList : Kind::kMap, whole(1 + first % 2)};
  return scalar(first - 0x100);
}

class FlaxReader {
 public:
  explicit FlaxReader(const Input& input) : input_(input), in_(input.file) { in_.set_byte_order(std::endian::big); }

  Model Read() && {
    Visit("", 0);
    NoteTrailing(input_.file, in_.offset(), model_);
    return std::move(model_);
  }

 private:
  using enum Packed::Kind;
  static constexpr int kDeepest = 100;
  static constexpr uint64_t kMaxValues = 32'000'000;
  static constexpr uint64_t kLongestText = kMiB;
  static constexpr uint64_t kMaxText = 256 * kMiB;

  Packed Next(Packed::Kind kind) {
    Packed value = Packed::Read(in_);
    if (value.kind != kind) in_.Fail("an array is not described as Flax does it");
    return value;
  }

  std::string TextOf(const Packed& value) {
    if (value.kind == kScalar) return value.text;
    if (value.kind == kCount) return std::to_string(value.size);
    if ((value.kind != kText && value.kind != kBytes) || value.size > kLongestText)
      in_.Fail("a key is not a string, or is too long");
    return std::string(in_.Take(value.size, "a text"));
  }

  void Visit(const std::string& path, int depth) {
    RequireAtMost(depth, kDeepest, "levels", file_);
    ++values_;
    RequireAtMost(values_, kMaxValues, "values", file_);
    text_bytes_ += path.size();
    RequireAtMost(text_bytes_, kMaxText, "bytes of text", file_);
    RequireWithinLimits(model_, file_);
    const Packed value = Packed::Read(in_);
    if (value.kind == kMap || value.kind == kList) return VisitItems(value, path, depth);
    if (value.kind == kExtension) return VisitExtension(value, path);
    if ((value.kind == kText || value.kind == kBytes) && value.size > kLongestText) {
      in_.Skip(value.size, "a text");
      return model_.skipped.push_back({path, "it is a text or bytes too long to show",
                                       value.kind == kText ? Skipped::Kind::kOtherData : Skipped::Kind::kWeight});
    }
    if (value.kind == kScalar && value.text.empty()) return;
    std::string text = TextOf(value);
    text_bytes_ += text.size();
    if (text.starts_with(kOrbaxPlaceholder)) {
      return model_.skipped.push_back(
          {path, "Orbax stored it outside this file, where it is read only through the folder's _METADATA"});
    }
    model_.metadata.push_back({path, std::move(text)});
  }

  void VisitItems(const Packed& container, const std::string& path, int depth) {
    const size_t tensors = model_.tensors.size();
    const size_t entries = model_.metadata.size();
    const size_t skipped = model_.skipped.size();
    bool is_chunked = false;
    for (uint64_t index = 0; index < container.size; ++index) {
      const std::string key = container.kind == kMap ? TextOf(Packed::Read(in_)) : std::to_string(index);
      is_chunked |= key == kChunkedMark;
      Visit(path.empty() ? key : fmt::format("{}/{}", path, key), depth + 1);
    }
    if (is_chunked && model_.skipped.size() == skipped) JoinChunks(path, tensors, entries);
  }

  // An array or NumPy scalar is an extension value that holds (shape, dtype, bytes).
  void VisitExtension(const Packed& extension, const std::string& path) {
    const Extent body = in_.Skip(extension.size, "the data of " + Quoted(path));
    if (extension.type != 1 && extension.type != 3) {
      return model_.skipped.push_back(
          {path, "it is no array", extension.type == 2 ? Skipped::Kind::kOtherData : Skipped::Kind::kWeight});
    }
    in_.Seek(body.offset);
    Next(kList);
    const uint64_t rank = Next(kList).size;
    RequireAtMost(rank, kMaxDimensions, "dimensions", file_);
    Shape shape;
    while (shape.size() < rank) shape.push_back(Next(kCount).size);
    const std::string type = TextOf(Packed::Read(in_));
    const Extent data = in_.Skip(Next(kBytes).size, "the data of " + Quoted(path));
    const DType* dtype = pytorch::TypeNamed(type);
    if (data.end() != body.end() || (dtype != nullptr && dtype->BytesFor(shape) != data.size))
      in_.FailAt(body.offset, "array " + Quoted(path) + " has a size that does not match its shape");
    if (dtype == nullptr) return model_.skipped.push_back({path, "its type " + Quoted(type) + " is not a tensor type"});
    model_.tensors.push_back({path.empty() ? input_.Stem() : path, dtype, std::move(shape), Slice(input_.file, data)});
  }

  // Joins the chunks of a large array into one tensor. Flax saves an array of over 1 GiB as PATH/chunks/0,
  // PATH/chunks/1 and so on, and saves its dimensions as PATH/shape/0, PATH/shape/1 and so on.
  void JoinChunks(const std::string& path, size_t first_tensor, size_t first_entry) {
    const auto number_in = [&](const std::string& name, const char* part) {
      const std::string prefix = JoinPath(path, part);
      return name.starts_with(prefix) ? ParseWhole(name.substr(prefix.size())) : std::nullopt;
    };
    std::map<uint64_t, uint64_t> sizes;
    for (const MetadataEntry& entry : std::span(model_.metadata).subspan(first_entry)) {
      if (const auto axis = number_in(entry.key, "shape/")) sizes[*axis] = ParseWhole(entry.value).value_or(kMaxSize);
    }
    Tensor whole{path.empty() ? input_.Stem() : path};
    for (const auto& [axis, size] : sizes) whole.shape.push_back(size);
    std::vector<SourcePtr> chunks(model_.tensors.size() - first_tensor);
    for (const Tensor& chunk : std::span(model_.tensors).subspan(first_tensor)) {
      const uint64_t number = number_in(chunk.name, "chunks/").value_or(kMaxSize);
      if (whole.dtype == nullptr) whole.dtype = chunk.dtype;
      if (number < chunks.size() && chunk.dtype == whole.dtype) chunks[number] = chunk.data;
    }
    if (!chunks.empty() && std::ranges::count(chunks, nullptr) == 0) whole.data = Concat(chunks);
    if (whole.dtype == nullptr || !whole.data || whole.shape.size() > kMaxDimensions ||
        whole.dtype->BytesFor(whole.shape) != whole.data->size())
      in_.Fail("the chunks of " + Quoted(path) + " do not make up its shape");
    model_.metadata.resize(first_entry);
    model_.tensors.resize(first_tensor);
    model_.tensors.push_back(std::move(whole));
  }

  const Input& input_;
  const std::string file_ = input_.file->name();
  Cursor in_;
  Model model_{.format = "flax"};
  uint64_t values_ = 0;
  uint64_t text_bytes_ = 0;
};

// There is no magic number. Require a MessagePack map whose first key is a string. The first 64 KiB must also contain
// the header of an array, or the placeholder that Orbax writes for an array stored elsewhere.
bool RecogniseFlax(const Probe& probe) {
  if (probe.head.size() < 8) return false;
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(probe.head[at]); };
  const size_t key = byte(0) == 0xDE ? 3 : byte(0) == 0xDF ? 5 : byte(0) > 0x80 && byte(0) < 0x90 ? 1 : 0;
  const bool has_text_key = key > 0 && ((byte(key) > 0xA0 && byte(key) < 0xC0) || byte(key) == 0xD9);
  if (!has_text_key) return false;
  const Bytes start = probe.Longer(64 * kKiB);
  return start.text().find("\x01\x93") != std::string_view::npos ||
         start.text().find("\x03\x93\x90") != std::string_view::npos ||
         start.text().find(kOrbaxPlaceholder) != std::string_view::npos;
}

Model ReadFlax(const Input& input) { return FlaxReader(input).Read(); }

}  // namespace

constexpr UsualName kFlaxNames[] = {
    {"flax_model*.msgpack"}, {"*model*.msgpack", Rank::kModel, false}, {"*.msgpack", Rank::kData, false}};
const Format kFlax = {.recognise = RecogniseFlax, .read = ReadFlax, .rank = Rank::kData, .names = kFlaxNames};

}  // namespace tensormount
