#include "formats/keras/hdf5.h"

#include "base/json.h"
#include "model/limits.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kStructure = "HDF5's structures";
constexpr uint64_t kNoAddress = UINT64_MAX;
constexpr uint64_t kCostOfAStep = 16;
constexpr uint64_t kCostOfAValue = 64;  // In an attribute, each becomes JSON and then text.
constexpr std::string_view kSaveAsOldest = "save it with Keras, or with h5py's default libver";

enum MessageType : uint16_t {
  kShapeMessage = 0x01,
  kLinkInfo = 0x02,
  kTypeOfData = 0x03,
  kLink = 0x06,
  kExternalFiles = 0x07,
  kLayout = 0x08,
  kFilters = 0x0B,
  kAttribute = 0x0C,
  kContinuation = 0x10,
  kGroup = 0x11,
};
constexpr uint8_t kIsShared = 2;

Json NumberOf(const Type& type, std::string_view bytes) {
  const std::endian order = type.is_big_endian ? std::endian::big : std::endian::little;
  const DType& dtype = *type.dtype;
  if (dtype == dtypes::kF32) return Load<float>(bytes.data(), order);
  if (dtype == dtypes::kF64) return Load<double>(bytes.data(), order);
  if (dtype == dtypes::kBoolean) return bytes[0] != 0;
  if (dtype.kind != dtypes::kSigned && dtype.kind != dtypes::kUnsigned) return nullptr;
  uint64_t bits = 0;
  for (size_t at = 0; at < bytes.size(); ++at)
    bits = bits << 8 | static_cast<uint8_t>(bytes[type.is_big_endian ? at : bytes.size() - 1 - at]);
  const size_t unused_bits = 64 - 8 * bytes.size();
  return dtype.kind == dtypes::kUnsigned ? Json(bits) : Json(static_cast<int64_t>(bits << unused_bits) >> unused_bits);
}

}  // namespace

File::File(const SourcePtr& file)
    : in_(file, kMagic.size()), budget_(std::min(8 * file->size(), 504 * kMiB) + 8 * kMiB) {
  const auto fields = in_.Read<std::array<uint8_t, 16>>(kStructure);
  if (fields[0] > 1 || fields[5] != 8 || fields[6] != 8)
    in_.FailAt(kMagic.size(), "it uses a newer or unusual layout of HDF5", kSaveAsOldest, kUnsupported);
  if (fields[0] == 1) in_.Skip(4, kStructure);
  const auto addresses = in_.Read<std::array<uint64_t, 6>>(kStructure);
  if (addresses[0] != 0)
    in_.FailAt(kMagic.size(), "its addresses do not count from its start", kSaveAsOldest, kUnsupported);
  end_ = addresses[2];
  root_ = addresses[5];
  if (end_ > file->size()) in_.FailAt(file->size(), "the file is shorter than it says", kFetchAgain);
}

void File::Charge(uint64_t bytes) {
  if (bytes >= budget_)
    in_.FailAt(in_.offset(), "its groups repeat beyond all reason, or are past the limit", "save the weights alone",
               kUnsupported);
  budget_ -= std::min(budget_, bytes + kCostOfAStep);
}

void File::Expect(uint64_t address, std::string_view signature) {
  Charge(0);
  in_.Seek(address);
  if (in_.Take(4, kStructure) != signature)
    in_.FailAt(address, "one of HDF5's structures is not where it should be", kFetchAgain);
}

Object File::Read(uint64_t address) {
  in_.Seek(address);
  const std::string_view start = in_.Take(16, kStructure);
  if (start.starts_with("OHDR")) return {.objection = "it has a newer kind of header than Keras writes"};
  if (start[0] != 1) in_.FailAt(address, "an object's header makes no sense", kFetchAgain);
  Object object;
  std::vector<Extent> runs = {{in_.offset(), Load<uint32_t>(&start[8])}};
  for (size_t run = 0; run < runs.size(); ++run) {
    const Extent messages = runs[run];
    if (!messages.FitsIn(in_.source()->size())) in_.Fail("an object's header reaches past the file", kFetchAgain);
    for (uint64_t at = messages.offset; at + 8 <= messages.end();) {
      Charge(0);
      in_.Seek(at);
      const auto [type, size, flags, unused] = in_.Read<std::array<uint16_t, 4>>(kStructure);
      const Extent body{in_.offset(), size};
      at = body.end();
      if (type == kContinuation) {
        runs.push_back({Number(), Number()});
      } else if ((flags & kIsShared) != 0 && (type == kTypeOfData || type == kShapeMessage)) {
        object.objection = "its type is one that the file defines";
      } else {
        ReadMessage(type, body, object);
      }
    }
  }
  return object;
}

void File::ReadMessage(uint16_t type, Extent body, Object& object) {
  if (type == kShapeMessage) object.shape = ReadShape(in_);
  if (type == kTypeOfData) object.type = Type::Read(in_);
  if (type == kLayout) ReadLayout(object);
  if (type == kAttribute) ReadAttribute(body, object);
  if (type == kFilters) object.objection = "it is compressed or filtered";
  if (type == kExternalFiles) object.objection = "its data is in another file";
  if (type == kLink) ReadLink(object);
  if (type == kLinkInfo) ReadManyLinks(object);
  if (type != kGroup) return;
  const uint64_t tree = Number();
  Expect(Number(), "HEAP");
  in_.Skip(4, kStructure);
  const auto [size, free_list, names] = in_.Read<std::array<uint64_t, 3>>(kStructure);
  if (!Extent{names, size}.FitsIn(in_.source()->size()))
    in_.Fail("a group's names are past the end of the file", kFetchAgain);
  ReadLinks(tree, {names, size}, 32, object);
}

void File::ReadLayout(Object& object) {
  enum : uint8_t { kCompact, kContiguous };
  const auto [version, kind] = in_.Read<std::array<uint8_t, 2>>(kStructure);
  if (version < 3 || kind > kContiguous) {
    if (object.objection.empty()) object.objection = "it is stored in chunks, or in another way than Keras does";
  } else if (kind == kCompact) {
    object.data = in_.Skip(in_.Read<uint16_t>(kStructure), kStructure);
  } else {
    const Extent data{Number(), Number()};
    object.data = data.offset == kNoAddress ? Extent() : data;
  }
}

// A B-tree, whose leaves point to lists of links.
void File::ReadLinks(uint64_t node, Extent names, int most_level, Object& group) {
  Expect(node, "TREE");
  const auto [kind, level] = in_.Read<std::array<uint8_t, 2>>(kStructure);
  const auto children = in_.Read<uint16_t>(kStructure);
  if (kind != 0 || level > most_level) in_.FailAt(node, "a group's index makes no sense", kFetchAgain);
  for (uint64_t index = 0; index < children; ++index) {
    in_.Seek(node + 32 + 16 * index);
    const uint64_t child = Number();
    if (level > 0) {
      ReadLinks(child, names, level - 1, group);
      continue;
    }
    Expect(child, "SNOD");
    const uint64_t count = in_.Read<uint32_t>(kStructure) >> 16;
    for (uint64_t entry = 0; entry < count; ++entry) {
      in_.Seek(child + 8 + 40 * entry);
      const auto [name, address] = in_.Read<std::array<uint64_t, 2>>(kStructure);
      group.links.emplace_back(ReadName(names, name), address == kNoAddress ? std::nullopt : std::optional(address));
      RequireAtMost(group.links.size(), kMostTensors, "tensors", in_.source()->name());
    }
  }
}

std::string File::ReadName(Extent names, uint64_t offset) {
  if (offset >= names.size) in_.Fail("a name is outside its group's heap", kFetchAgain);
  std::string name;
  in_.Seek(names.offset + offset);
  for (char c = 0; name.size() < 64 * kKiB && (c = in_.Read<char>("a name")) != 0;) name += c;
  Charge(name.size());
  return name;
}

// Its name, type and shape, each padded in the first version, and then its values.
void File::ReadAttribute(Extent body, Object& object) {
  const auto [start, name_size, type_size, shape_size] = in_.Read<std::array<uint16_t, 4>>(kStructure);
  const int version = start & 0xFF;
  if (version == 3) in_.Skip(1, kStructure);
  const uint64_t unit = version == 1 ? 8 : 1;
  const uint64_t type_at = in_.offset() + RoundUp(name_size, unit);
  const uint64_t shape_at = type_at + RoundUp(type_size, unit);
  const uint64_t values_at = shape_at + RoundUp(shape_size, unit);
  const std::string_view padded_name = in_.Take(name_size, kStructure);
  const std::string name(padded_name.substr(0, padded_name.find('\0')));
  Charge(body.size);
  if (version != 1 && start >> 8 != 0) return;  // Its type is shared.
  in_.Seek(type_at);
  const Type type = Type::Read(in_);
  in_.Seek(shape_at);
  const Shape shape = ReadShape(in_).value_or(Shape{0});
  const uint64_t count = Product(shape).value_or(kMaxSize);
  if (type.size == 0 || Add(values_at, Multiply(count, type.size)).value_or(kMaxSize) > body.end())
    in_.Fail("an attribute makes no sense", kFetchAgain);
  Charge(std::min(count, kGiB) * kCostOfAValue);
  Json values = Json::array();
  for (uint64_t at = values_at; values.size() < count; at += type.size) {
    in_.Seek(at);
    const bool is_text = type.kind == Type::Kind::kFixedText || type.kind == Type::Kind::kHeapText;
    values.push_back(is_text                 ? Json(ReadText(type))
                     : type.dtype != nullptr ? NumberOf(type, in_.Take(type.size, kStructure))
                                             : Json());
  }
  const Json& value = shape.empty() ? values[0] : values;
  std::string text = value.is_string() ? value.get<std::string>() : OneLine(value);
  Charge(text.size());
  object.attributes[name] = std::move(text);
}

std::string File::ReadText(const Type& type) {
  if (type.kind == Type::Kind::kFixedText) {
    const std::string_view padded = in_.Take(type.size, kStructure);
    return std::string(padded.substr(0, padded.find('\0')));
  }
  const auto size = in_.Read<uint32_t>(kStructure);
  const uint64_t heap = Number();
  const auto number = in_.Read<uint32_t>(kStructure);
  if (size == 0) return "";
  const auto [texts, is_new] = heaps_.try_emplace(heap);
  if (is_new) texts->second = ReadHeap(heap);
  const auto text = texts->second.find(number);
  if (text == texts->second.end() || text->second.size < size) in_.Fail("an attribute's text is missing", kFetchAgain);
  Charge(size);
  in_.Seek(text->second.offset);
  return std::string(in_.Take(size, kStructure));
}

// The one numbered 0 is the free space at its end.
std::map<uint32_t, Extent> File::ReadHeap(uint64_t address) {
  Expect(address, "GCOL");
  in_.Skip(4, kStructure);
  const uint64_t end = Add(address, Number()).value_or(0);
  std::map<uint32_t, Extent> texts;
  while (in_.offset() + 16 <= end) {
    Charge(0);
    const auto number = static_cast<uint16_t>(Number());
    if (number == 0) break;
    const Extent text = texts[number] = in_.Skip(Number(), kStructure);
    in_.Skip(-text.size % 8, kStructure);
  }
  return texts;
}

}  // namespace tensormount::hdf5
