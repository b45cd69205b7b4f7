#include "formats/keras/hdf5_types.h"

#include "model/limits.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kTypeMessage = "a type";
enum TypeClass { kInteger = 0, kReal = 1, kText = 3, kOpaque = 5, kCompound = 6, kEnumeration = 8, kVariable = 9 };

const DType* IntegerOf(uint32_t size, bool is_signed) {
  using namespace dtypes;
  for (const DType* dtype : {&kI8, &kI16, &kI32, &kI64, &kU8, &kU16, &kU32, &kU64}) {
    if (dtype->block_bytes == size && (dtype->kind == kSigned) == is_signed) return dtype;
  }
  return nullptr;
}

// After the bits that it uses: where its exponent and its mantissa are, and how wide, and the exponent's bias.
const DType* ReadReal(Cursor& in, uint32_t size) {
  struct Layout {
    const DType* dtype;
    uint8_t exponent;
    uint8_t mantissa;
  };
  constexpr Layout kLayouts[] = {
      {&dtypes::kF16, 5, 10}, {&dtypes::kBF16, 8, 7}, {&dtypes::kF32, 8, 23}, {&dtypes::kF64, 11, 52}};
  const auto fields = in.Read<std::array<uint8_t, 4>>(kTypeMessage);
  const auto bias = in.Read<uint32_t>(kTypeMessage);
  for (const auto& [dtype, exponent, mantissa] : kLayouts) {
    if (dtype->block_bytes == size && fields == std::array<uint8_t, 4>{mantissa, exponent, 0, mantissa} &&
        bias == (1U << (exponent - 1)) - 1)
      return dtype;
  }
  return nullptr;
}

Type ReadType(Cursor& in, bool is_part);

// h5py keeps a bool as the names FALSE and TRUE for a byte.
bool ReadIsBool(Cursor& in, uint32_t members) {
  return members == 2 && ReadType(in, true).size == 1 && in.Take(5, kTypeMessage) == "FALSE";
}

// And a complex number as the fields r and i, in the oldest encoding.
Type ReadComplex(Cursor& in, Type whole) {
  std::array<Type, 2> parts;
  for (size_t index = 0; index < parts.size(); ++index) {
    const std::string_view field = in.Take(40, kTypeMessage);
    if (field[0] != "ri"[index] || field[1] != 0 || Load<uint32_t>(&field[8]) != index * whole.size / 2) return whole;
    parts[index] = ReadType(in, true);
    if (parts[index].dtype != (whole.size == 8 ? &dtypes::kF32 : &dtypes::kF64)) return whole;
  }
  return {Type::Kind::kNumber, whole.size, whole.size == 8 ? &dtypes::kC64 : &dtypes::kC128, parts[0].is_big_endian};
}

Type ReadType(Cursor& in, bool is_part) {
  const auto start = in.Read<uint32_t>(kTypeMessage);
  const uint32_t kind = start & 0xF;
  const uint32_t version = start >> 4 & 0xF;
  const uint32_t flags = start >> 8;
  Type type{.size = in.Read<uint32_t>(kTypeMessage)};
  if (kind == kInteger || kind == kReal) {
    const bool uses_all_bits = in.Read<uint32_t>(kTypeMessage) == uint64_t{type.size} * 8 << 16;
    type.dtype = !uses_all_bits  ? nullptr
                 : kind == kReal ? ReadReal(in, type.size)
                                 : IntegerOf(type.size, (flags & 8) != 0);
    type.is_big_endian = (flags & 1) != 0;
  }
  if (kind == kEnumeration && !is_part && type.size == 1 && ReadIsBool(in, flags & 0xFFFF))
    type.dtype = &dtypes::kBoolean;
  if (kind == kCompound && !is_part && version == 1 && flags == 2 && (type.size == 8 || type.size == 16))
    return ReadComplex(in, type);
  if (type.dtype != nullptr) type.kind = Type::Kind::kNumber;
  if (kind == kOpaque) type.kind = Type::Kind::kOpaque;
  if (kind == kText) type.kind = Type::Kind::kFixedText;
  if (kind == kVariable && (flags & 0xF) == 1 && type.size == 16) type.kind = Type::Kind::kHeapText;
  return type;
}

}  // namespace

Type Type::Read(Cursor& in) { return ReadType(in, false); }

std::optional<Shape> ReadShape(Cursor& in) {
  constexpr std::string_view kWhat = "a shape";
  constexpr uint8_t kNull = 2;
  const auto [version, rank, flags, kind] = in.Read<std::array<uint8_t, 4>>(kWhat);
  if (version == 1) in.Skip(4, kWhat);
  if (version < 1 || version > 2 || rank > kMostDimensions) in.Fail("a shape makes no sense", kFetchAgain);
  if (version == 2 && kind == kNull) return std::nullopt;
  Shape shape(rank);
  for (uint64_t& size : shape) size = in.Read<uint64_t>(kWhat);
  return shape;
}

}  // namespace tensormount::hdf5
