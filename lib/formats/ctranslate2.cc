// CTranslate2's model.bin: a header, each variable with its data, and then aliases for some variables. There is no
// magic number, padding or checksum.
#include <fmt/core.h>

#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/cursor.h"

namespace tensormount {
namespace {

constexpr uint32_t kFirstVersionWithSpec = 2, kFirstVersionWithAliases = 3, kFirstVersionWithTypes = 4;
constexpr uint32_t kLatestCTranslate2Version = 6;

constexpr TypeCode<uint8_t> kCTranslate2Types[] = {{0, &dtypes::kF32}, {1, &dtypes::kI8},  {2, &dtypes::kI16},
                                                   {3, &dtypes::kI32}, {4, &dtypes::kF16}, {5, &dtypes::kBF16}};
// Files before version 4 record an element's size in bytes instead of a type code. This maps the size to a type.
constexpr TypeCode<uint8_t> kCTranslate2TypesBySize[] = {{4, &dtypes::kF32}, {2, &dtypes::kI16}, {1, &dtypes::kI8}};

// The file starts with a small version number, and then a name such as "TransformerSpec" or "WhisperSpec".
bool RecogniseCTranslate2(const Probe& probe) {
  if (probe.head.size() < 6) return false;
  const auto version = Load<uint32_t>(probe.head.data());
  const auto length = Load<uint16_t>(&probe.head[4]);
  if (version < kFirstVersionWithSpec || version > 64 || length < 4 || probe.head.size() < 6U + length) return false;
  const std::string_view name = probe.head.substr(6, length - 1);
  return probe.head[5 + length] == '\0' &&
         std::ranges::all_of(name, [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); });
}

// Reads a length-prefixed name. The length includes the terminating NUL.
std::string ReadCountedName(Cursor& in) {
  const std::string_view name = in.Take(in.Read<uint16_t>("a name"), "a name");
  if (name.empty() || name.find('\0') != name.size() - 1) in.Fail("a name does not end where it should", kFetchAgain);
  return std::string(name.substr(0, name.size() - 1));
}

void ReadVariable(Cursor& in, uint32_t version, Model& model) {
  Tensor tensor{.name = ReadCountedName(in)};
  const std::string what = "the variable " + Quoted(tensor.name);
  const auto rank = in.Read<uint8_t>(what);
  if (rank > kMaxDimensions) in.Fail(fmt::format("{} claims {} dimensions", what, rank), kFetchAgain);
  while (tensor.shape.size() < rank) tensor.shape.push_back(in.Read<uint32_t>(what));
  const auto type = in.Read<uint8_t>(what);
  const uint64_t count = in.Read<uint32_t>(what);
  const bool has_types = version >= kFirstVersionWithTypes;
  const Extent data = in.Skip(has_types ? count : count * type, what);
  tensor.dtype = has_types ? TypeOfCode(kCTranslate2Types, type) : TypeOfCode(kCTranslate2TypesBySize, type);
  if (tensor.dtype == nullptr)
    return model.skipped.push_back({tensor.name, fmt::format("its type {} is unknown", type)});
  if (tensor.dtype->BytesFor(tensor.shape) != data.size) {
    in.FailAt(data.offset,
              fmt::format("{} has {} bytes, which is not {} of {}", what, data.size, ShapeText(tensor.shape),
                          tensor.dtype->name),
              kFetchAgain);
  }
  tensor.data = Slice(in.source(), data);
  model.tensors.push_back(std::move(tensor));
}

// CTranslate2 stores equal variables once, and lists their other names as aliases. This adds a tensor for each alias.
// If the target has NAME_scale or NAME_zero tensors (for quantisation), the alias gets those too.
void ReadAliases(Cursor& in, Model& model) {
  const auto count = in.Read<uint32_t>("the aliases");
  RequireAtMost(count + model.tensors.size(), kMaxTensors, "tensors", in.source()->name());
  std::unordered_map<std::string, size_t> places;
  for (size_t index = 0; index < model.tensors.size(); ++index) places.emplace(model.tensors[index].name, index);
  for (uint32_t read = 0; read < count; ++read) {
    const std::string alias = ReadCountedName(in);
    const std::string target = ReadCountedName(in);
    if (!places.contains(target))
      model.skipped.push_back({alias, "it is another name for " + Quoted(target) + ", which cannot be read"});
    for (const char* suffix : {"", "_scale", "_zero"}) {
      const auto found = places.find(target + suffix);
      if (found == places.end()) continue;
      Tensor copy = model.tensors[found->second];
      copy.name = alias + suffix;
      if (places.emplace(copy.name, model.tensors.size()).second) model.tensors.push_back(std::move(copy));
    }
  }
}

void MarkScaledIntegers(Model& model) {
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : model.tensors) names.insert(tensor.name);
  for (Tensor& tensor : model.tensors)
    tensor.is_quantised_data = tensor.dtype->kind != dtypes::kFloat && names.contains(tensor.name + "_scale");
}

Model ReadCTranslate2(const Input& input) {
  Cursor in(input.file);
  const auto version = in.Read<uint32_t>("the version");
  if (version > kLatestCTranslate2Version)
    in.FailAt(0, fmt::format("CTranslate2's format {} is unknown", version), "update tensormount", kUnsupported);
  Model model{.format = "ctranslate2"};
  model.metadata.push_back({"spec", ReadCountedName(in), true});
  model.metadata.push_back({"spec_revision", std::to_string(in.Read<uint32_t>("the header")), true});
  const auto count = in.Read<uint32_t>("the header");
  RequireAtMost(count, kMaxTensors, "tensors", input.file->name());
  for (uint32_t read = 0; read < count; ++read) ReadVariable(in, version, model);
  if (version >= kFirstVersionWithAliases) ReadAliases(in, model);
  MarkScaledIntegers(model);
  NoteTrailing(input.file, in.offset(), model);
  return model;
}

}  // namespace

const Format kCTranslate2 = {.recognise = RecogniseCTranslate2, .read = ReadCTranslate2};

}  // namespace tensormount
