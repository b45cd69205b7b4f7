#include "formats/numpy/array.h"

#include "base/text.h"

namespace tensormount::npy {
namespace {

// NumPy saves a non-native type as raw bytes ("void"), and does not record the original type.
constexpr DType kVoid1{"V1", dtypes::kQuantised, 1};
constexpr DType kVoid2{"V2", dtypes::kQuantised, 2};

std::string_view CodeOf(std::string_view descr) { return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0); }

}  // namespace

const DType* TypeOf(std::string_view descr) {
  const std::string_view code = CodeOf(descr);
  // NumPy writes real void data with no byte order, as "|V2". So "<V2" or ">V2" comes from the ml_dtypes package, whose
  // only 2-byte type is bfloat16.
  if (code == "V2") return descr == "<V2" || descr == ">V2" ? &dtypes::kBF16 : &kVoid2;
  if (code == "V1") return &kVoid1;
  // The ml_dtypes package writes "f1" for float8_e5m2.
  return code == "f1" ? &dtypes::kF8E5M2 : TypeOfCode(kNumPyTypes, code);
}

CheckedSize ItemSizeOf(std::string_view descr) {
  const std::string_view code = CodeOf(descr);
  if (code.empty() || code.starts_with('O')) return std::nullopt;
  return Multiply(ParseWhole(code.substr(1, code.find('[') - 1)), code.starts_with('U') ? 4 : 1);
}

Skipped Unservable(const std::string& name, std::string_view descr) {
  const std::string_view code = CodeOf(descr);
  if (code.starts_with('S') || code.starts_with('U')) return {name, "it holds strings", Skipped::Kind::kStrings};
  if (code.starts_with('O')) return {name, "it holds pickled Python objects"};
  return {name, code.starts_with('[') ? "it holds records" : "its type " + Quoted(code) + " is not a tensor type"};
}

SourcePtr InCOrder(SourcePtr stored, const DType& dtype, bool is_big_endian, const Shape& shape, const Strides& strides,
                   Runtime& runtime) {
  if (!strides.empty()) stored = Gather(stored, dtype.block_bytes, shape, strides, runtime);
  return is_big_endian ? FromBigEndian(stored, dtype) : stored;
}

}  // namespace tensormount::npy
