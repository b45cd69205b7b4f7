#include "formats/hdf5/attributes.h"

#include "base/json.h"
#include "formats/hdf5/btrees.h"
#include "formats/hdf5/fractal_heap.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kAttributeText = "an attribute's text";

Json NumberOf(const Type& type, std::string_view bytes) {
  if (type.dtype == nullptr) return nullptr;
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

std::string WithoutPadding(std::string_view text) { return std::string(text.substr(0, text.find('\0'))); }

}  // namespace

AttributeValues AttributeReader::Read(const Object& object) {
  AttributeValues values;
  for (const auto& [type, body] : object.messages()) {
    if (type == MessageType::kAttribute) ReadMessage(body, values);
    if (type == MessageType::kAttributeInfo) ReadHeap(body, values);
  }
  return values;
}

void AttributeReader::ReadHeap(Fields info, AttributeValues& values) {
  constexpr uint8_t kIsShared = 2;
  info.Require(info.U8() == 0);
  if ((info.U8() & 1) != 0) info.Skip(2);  // Skip the maximum creation index.
  const std::optional<uint64_t> address = info.OptionalAddress();
  if (!address) return;
  FractalHeap heap(file_, *address);
  ForEachRecord(file_, info.Address(), RecordType::kAttribute, [&](Fields record) {
    const Fields id = record.Part(8, "an attribute's place");
    if ((record.U8() & kIsShared) == 0) ReadMessage(heap.Get(id, "an attribute"), values);
  });
}

// An attribute message has a name, a type and a shape, each padded to 8 bytes in version 1, and then the values.
void AttributeReader::ReadMessage(Fields in, AttributeValues& values) {
  enum : uint8_t { kHasSharedType = 1, kHasSharedShape = 2 };
  const uint8_t version = in.U8();
  const uint8_t stored_flags = in.U8();
  const uint8_t flags = version == 1 ? 0 : stored_flags;
  const uint64_t unit = version == 1 ? 8 : 1;
  const auto [name_size, type_size, shape_size] = std::array{in.U16(), in.U16(), in.U16()};
  if (version == 3) in.Skip(1);  // Skip the name's character encoding.
  const std::string name = WithoutPadding(in.Take(RoundUp(name_size, unit)));
  std::optional<Fields> type = in.Part(RoundUp(type_size, unit), "an attribute's type");
  if ((flags & kHasSharedType) != 0) type = Object::FindSharedType(file_, *type);
  if (!type || (flags & kHasSharedShape) != 0) return;
  const std::optional<Dataspace> space = Dataspace::Read(in.Part(RoundUp(shape_size, unit), "an attribute's shape"));
  values[name] = ReadValue(in, Type::Read(*type), space ? space->shape : Shape{0});
}

std::string AttributeReader::ReadValue(Fields& in, const Type& type, const Shape& shape) {
  // The approximate bytes of memory that one value takes while it is converted to JSON and then to text.
  constexpr uint64_t kCostOfAValue = 64;
  const uint64_t count = Product(shape).value_or(kMaxSize);
  in.Require(type.size > 0 && count <= in.remaining() / type.size);
  file_.Charge(count * kCostOfAValue);
  Json values = Json::array();
  while (values.size() < count) {
    if (type.kind == Type::Kind::kHeapText) {
      values.push_back(ReadHeapText(in.Part(type.size, kAttributeText)));
    } else if (type.kind == Type::Kind::kFixedText) {
      values.push_back(WithoutPadding(in.Take(type.size)));
    } else {
      values.push_back(NumberOf(type, in.Take(type.size)));
    }
  }
  const Json& value = shape.empty() ? values[0] : values;
  std::string text = value.is_string() ? value.get<std::string>() : OneLine(value);
  file_.Charge(text.size());
  return text;
}

std::string AttributeReader::ReadHeapText(Fields reference) {
  const uint32_t size = reference.U32();
  if (size == 0) return "";
  const auto [heap, is_new] = global_heaps_.try_emplace(reference.Address());
  if (is_new) heap->second = ReadGlobalHeap(heap->first);
  const auto text = heap->second.find(reference.U32());
  reference.Require(text != heap->second.end() && size <= text->second.size);
  return std::string(file_.Read({text->second.offset, size}, "", kAttributeText).Take(size));
}

// Returns where each object of a global heap is, by object number. Number 0 marks the free space that ends the heap.
std::map<uint32_t, Extent> AttributeReader::ReadGlobalHeap(uint64_t address) {
  constexpr std::string_view kWhat = "a heap of texts";
  // The heap's header and each object's header both have this size, including padding.
  constexpr uint64_t kHeadSize = 16;
  Fields header = file_.Read({address, kHeadSize}, "GCOL", kWhat);
  header.Skip(4);
  const uint64_t end = Add(address, header.Length()).value_or(0);
  std::map<uint32_t, Extent> texts;
  for (uint64_t at = address + kHeadSize; at + kHeadSize <= end;) {
    Fields head = file_.Read({at, kHeadSize}, "", kWhat);
    const uint16_t number = head.U16();
    if (number == 0) break;
    head.Skip(6);
    const Extent text{at + kHeadSize, head.Length()};
    head.Require(text.FitsIn(end));
    texts[number] = text;
    at = text.offset + RoundUp(text.size, 8);
  }
  return texts;
}

}  // namespace tensormount::hdf5
