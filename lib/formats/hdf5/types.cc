#include "formats/hdf5/types.h"

#include "model/limits.h"

namespace tensormount::hdf5 {
namespace {

enum TypeClass : uint8_t {
  kInteger = 0,
  kReal = 1,
  kText = 3,
  kOpaque = 5,
  kCompound = 6,
  kEnumeration = 8,
  kVariable = 9,
  kComplex = 11,
};

struct TypeHead {
  explicit TypeHead(Fields& in) {
    const uint8_t first = in.U8();
    kind = first & 0xF;
    version = first >> 4;
    flags = in.Number(3);
    size = in.U32();
  }

  int kind = 0;
  int version = 0;
  uint32_t flags = 0;
  uint32_t size = 0;
};

Type NumberType(const DType* dtype, uint32_t size, bool is_big_endian) {
  return {dtype != nullptr ? Type::Kind::kNumber : Type::Kind::kOther, size, dtype, is_big_endian};
}

const DType* IntegerOf(uint32_t size, bool is_signed) {
  using namespace dtypes;
  for (const DType* dtype : {&kI8, &kI16, &kI32, &kI64, &kU8, &kU16, &kU32, &kU64}) {
    if (dtype->block_bytes == size && (dtype->kind == kSigned) == is_signed) return dtype;
  }
  return nullptr;
}

// Reads the fields that follow a float's bit offset and precision: the position and width of its exponent and mantissa,
// and the exponent bias. Returns null for a layout that is not F16, BF16, F32 or F64.
const DType* ReadReal(Fields& in, const TypeHead& head) {
  struct Layout {
    const DType* dtype;
    uint8_t exponent;
    uint8_t mantissa;
  };
  constexpr Layout kLayouts[] = {
      {&dtypes::kF16, 5, 10}, {&dtypes::kBF16, 8, 7}, {&dtypes::kF32, 8, 23}, {&dtypes::kF64, 11, 52}};
  // The required value of flag bits 4 to 6. Bits 4 and 5 must say that the mantissa has an implied leading 1, and bit 6
  // (VAX byte order) must be clear.
  constexpr uint32_t kImpliedLeadingOne = 2;
  const std::array<uint8_t, 4> fields = {in.U8(), in.U8(), in.U8(), in.U8()};
  const uint32_t bias = in.U32();
  if ((head.flags >> 4 & 7) != kImpliedLeadingOne) return nullptr;
  for (const auto& [dtype, exponent, mantissa] : kLayouts) {
    if (dtype->block_bytes == head.size && fields == std::array<uint8_t, 4>{mantissa, exponent, 0, mantissa} &&
        bias == (1U << (exponent - 1)) - 1)
      return dtype;
  }
  return nullptr;
}

// Reads an integer or float type. For any other class of type, reads nothing and returns a Type of kind kOther.
Type ReadPlainNumber(Fields& in, const TypeHead& head) {
  const bool is_number = head.kind == kInteger || head.kind == kReal;
  if (!is_number || in.U16() != 0 || in.U16() != uint64_t{head.size} * 8) return {.size = head.size};
  const DType* dtype = head.kind == kReal ? ReadReal(in, head) : IntegerOf(head.size, (head.flags & 8) != 0);
  return NumberType(dtype, head.size, (head.flags & 1) != 0);
}

Type ReadPlainNumber(Fields& in) { return ReadPlainNumber(in, TypeHead(in)); }

std::string_view ReadMemberName(Fields& in, const TypeHead& head) {
  const std::string_view name = in.Text();
  if (head.version < 3) in.Skip(7 - name.size() % 8);
  return name;
}

// An enumeration is served as its integer type. h5py stores a bool as a one-byte enumeration of FALSE and TRUE.
Type ReadEnumeration(Fields& in, const TypeHead& head) {
  Type type = ReadPlainNumber(in);
  in.Require(type.size == head.size);
  if (type.dtype != nullptr && type.size == 1 && (head.flags & 0xFFFF) == 2 && ReadMemberName(in, head) == "FALSE" &&
      ReadMemberName(in, head) == "TRUE" && in.U8() == 0 && in.U8() == 1)
    type.dtype = &dtypes::kBoolean;
  return type;
}

Type ComplexOf(const Type& part, uint32_t size) {
  const DType* dtype = nullptr;
  if (part.dtype == &dtypes::kF32 && size == 8) dtype = &dtypes::kC64;
  if (part.dtype == &dtypes::kF64 && size == 16) dtype = &dtypes::kC128;
  return NumberType(dtype, size, part.is_big_endian);
}

// Reads a compound type. The only one supported is h5py's complex number, which has two float fields named r and i.
Type ReadCompound(Fields& in, const TypeHead& head) {
  const Type other{.size = head.size};
  if (head.flags != 2) return other;
  std::array<Type, 2> parts;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (ReadMemberName(in, head) != (index == 0 ? "r" : "i")) return other;
    if (in.Number(head.version < 3 ? 4 : BytesToHold(head.size)) != index * head.size / 2) return other;
    if (head.version == 1 && in.Take(28)[0] != 0) return other;  // Reject a field that is an array.
    parts[index] = ReadPlainNumber(in);
    if (parts[index].dtype == nullptr) return other;
  }
  const bool are_alike = parts[0].dtype == parts[1].dtype && parts[0].is_big_endian == parts[1].is_big_endian;
  return are_alike ? ComplexOf(parts[0], head.size) : other;
}

}  // namespace

Type Type::Read(Fields in) {
  constexpr uint32_t kTwoCartesianParts = 1;
  const TypeHead head(in);
  if (head.kind == kEnumeration) return ReadEnumeration(in, head);
  if (head.kind == kCompound) return ReadCompound(in, head);
  if (head.kind == kComplex && head.flags == kTwoCartesianParts) return ComplexOf(ReadPlainNumber(in), head.size);
  if (head.kind == kOpaque) return {Kind::kOpaque, head.size};
  if (head.kind == kText) return {Kind::kFixedText, head.size};
  if (head.kind == kVariable && (head.flags & 0xF) == 1) return {Kind::kHeapText, head.size};
  return ReadPlainNumber(in, head);
}

std::optional<Dataspace> Dataspace::Read(Fields in) {
  constexpr uint8_t kNull = 2;
  const auto [version, rank, flags, kind] = std::array{in.U8(), in.U8(), in.U8(), in.U8()};
  in.Require((version == 1 || version == 2) && rank <= kMaxDimensions);
  if (version == 1) in.Skip(4);
  if (version == 2 && kind == kNull) return std::nullopt;
  Dataspace space{Shape(rank)};
  for (uint64_t& size : space.shape) size = in.Length();
  for (const uint64_t size : space.shape) {
    space.largest.push_back((flags & 1) != 0 ? in.OptionalLength().value_or(kUnlimited) : size);
    in.Require(size <= space.largest.back());
  }
  return space;
}

}  // namespace tensormount::hdf5
