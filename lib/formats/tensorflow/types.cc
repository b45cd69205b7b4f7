#include "formats/tensorflow/types.h"

#include <fmt/core.h>

#include "model/limits.h"

namespace tensormount::tensorflow {
namespace {

// TensorFlow's DataType codes. Codes 11, 12, 13, 15 and 16 are its quantised types, such as qint8. They are served as
// ordinary integers, since TensorFlow keeps their quantisation ranges in separate tensors.
constexpr TypeCode<uint64_t> kTypes[] = {
    {1, &dtypes::kF32},      {2, &dtypes::kF64},     {3, &dtypes::kI32},         {4, &dtypes::kU8},
    {5, &dtypes::kI16},      {6, &dtypes::kI8},      {8, &dtypes::kC64},         {9, &dtypes::kI64},
    {10, &dtypes::kBoolean}, {11, &dtypes::kI8},     {12, &dtypes::kU8},         {13, &dtypes::kI32},
    {14, &dtypes::kBF16},    {15, &dtypes::kI16},    {16, &dtypes::kU16},        {17, &dtypes::kU16},
    {18, &dtypes::kC128},    {19, &dtypes::kF16},    {22, &dtypes::kU32},        {23, &dtypes::kU64},
    {24, &dtypes::kF8E5M2},  {25, &dtypes::kF8E4M3}, {26, &dtypes::kF8E4M3Fnuz}, {28, &dtypes::kF8E5M2Fnuz}};
constexpr uint64_t kString = 7;
constexpr uint64_t kVariant = 21;

}  // namespace

std::variant<const DType*, Skipped> TypeOf(uint64_t code, const std::string& name) {
  if (const DType* dtype = TypeOfCode(kTypes, code)) return dtype;
  if (code == kString) return Skipped{name, "it holds strings", Skipped::Kind::kStrings};
  if (code == kVariant) return Skipped{name, "it is an object, such as an iterator's state"};
  return Skipped{name, fmt::format("its type {} is unknown", code)};
}

Shape ReadShape(Cursor& in, Extent message) {
  Shape shape;
  ForEachMessage(in, message, 2, [&](Extent dimension) {
    shape.push_back(protobuf::Numbers(dimension, 1, protobuf::Wire::kVarint).Next(in).value_or(0));
    if (shape.back() > kMaxSize || shape.size() > kMaxDimensions) in.Fail("a tensor has an invalid shape");
  });
  return shape;
}

void ForEachMessage(Cursor& in, Extent message, uint64_t number, const std::function<void(Extent)>& visit) {
  protobuf::ForEachField(in, message, [&](const protobuf::Field& field) {
    if (field.number == number && field.wire == protobuf::Wire::kSized) visit(field.body);
  });
}

}  // namespace tensormount::tensorflow
