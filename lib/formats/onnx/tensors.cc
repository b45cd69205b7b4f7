#include "formats/onnx/tensors.h"

#include <fmt/core.h>
#include <strings.h>

#include "base/text.h"
#include "model/sparse.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount::onnx {
namespace {

using protobuf::Field;
using protobuf::ForEachField;
using protobuf::Numbers;
using protobuf::Wire;

enum TensorField : uint64_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
enum AttributeField : uint64_t {
  kAttributeName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kFloats = 7,
  kInts = 8,
  kTensors = 10,
  kReference = 21,
  kSparseTensor = 22
};
constexpr uint64_t kStringType = 8;

constexpr TypeCode<uint64_t> kTypes[] = {
    {1, &dtypes::kF32},         {2, &dtypes::kU8},      {3, &dtypes::kI8},          {4, &dtypes::kU16},
    {5, &dtypes::kI16},         {6, &dtypes::kI32},     {7, &dtypes::kI64},         {9, &dtypes::kBoolean},
    {10, &dtypes::kF16},        {11, &dtypes::kF64},    {12, &dtypes::kU32},        {13, &dtypes::kU64},
    {14, &dtypes::kC64},        {15, &dtypes::kC128},   {16, &dtypes::kBF16},       {17, &dtypes::kF8E4M3},
    {18, &dtypes::kF8E4M3Fnuz}, {19, &dtypes::kF8E5M2}, {20, &dtypes::kF8E5M2Fnuz}, {21, &dtypes::kU4},
    {22, &dtypes::kI4},         {23, &dtypes::kF4},     {24, &dtypes::kF8E8M0},     {25, &dtypes::kU2},
    {26, &dtypes::kI2},         {27, &dtypes::kF6E2M3}, {28, &dtypes::kF6E3M2},
};

// A TensorProto without raw_data keeps its values in a field that depends on `dtype`. Returns that field's number and
// wire type. int32_data holds small integers, and also the bit patterns of floats narrower than 32 bits.
std::pair<TensorField, Wire> TypedFieldOf(const DType& dtype) {
  if (dtype == dtypes::kF32 || dtype == dtypes::kC64) return {kFloatData, Wire::kFixed32};
  if (dtype == dtypes::kF64 || dtype == dtypes::kC128) return {kDoubleData, Wire::kFixed64};
  if (dtype == dtypes::kU32 || dtype == dtypes::kU64) return {kUint64Data, Wire::kVarint};
  return {dtype == dtypes::kI64 ? kInt64Data : kInt32Data, Wire::kVarint};
}

// Packs every four 6-bit elements into three bytes. The input has one element in each byte. Only the 6-bit types need
// this step, because ONNX's int32_data stores the 2-bit and 4-bit types already packed.
SourcePtr PackedToSixBits(const SourcePtr& elements) {
  const auto pack = [](const uint8_t* in, size_t groups, uint8_t* out) {
    for (; groups > 0; --groups, in += 4, out += 3) {
      const uint32_t bits = (in[0] & 63) | (in[1] & 63) << 6 | (in[2] & 63) << 12 | (in[3] & 63) << 18;
      std::memcpy(out, &bits, 3);
    }
  };
  return Convert(Concat({elements, Zeros(-elements->size() % 4)}), {"six bits", 4, 3, pack});
}

Check Sha1Check(const SourcePtr& file, const std::string& expected) {
  return {file->name(), file->size(), [file, expected](const ReadOptions& options) {
            Sha1 hash;
            Stream(*file, options, [&](ByteSpan bytes) { hash.Add(bytes); });
            if (strcasecmp(Hex(hash.Finish()).c_str(), expected.c_str()) != 0) {
              throw Error(kCorrupt, file->name(), "the file fails its SHA-1 check", kFetchAgain);
            }
          }};
}

}  // namespace

struct TensorReader::Description {
  Extent message;
  std::string name;
  uint64_t type = 0;
  Shape shape;
  bool is_segment = false;
  bool is_external = false;
  std::optional<Extent> raw;
  std::map<std::string, std::string> external;
  // Where the last packed float_data field and the last packed double_data field are, keyed by field number.
  std::map<uint64_t, Extent> last_runs;
};

std::pair<std::string, std::string> ReadPair(Cursor& in, Extent message) {
  std::pair<std::string, std::string> pair;
  ForEachField(in, message, [&](const Field& field) {
    if (field.number == 1) pair.first = ReadText(in, field);
    if (field.number == 2) pair.second = field.wire == Wire::kSized ? ReadText(in, field) : std::to_string(field.value);
  });
  return pair;
}

TensorReader::Description TensorReader::Describe(Extent message) {
  Description tensor{message};
  ForEachField(in_, message, [&](const Field& field) {
    if (field.number == kName) tensor.name = ReadText(in_, field);
    if (field.number == kDataType) tensor.type = field.value;
    if (field.number == kSegment) tensor.is_segment = true;
    if (field.number == kRawData) tensor.raw = field.body;
    if (field.number == kDataLocation) tensor.is_external = field.value == 1;
    if (field.number == kFloatData || field.number == kDoubleData) tensor.last_runs[field.number] = field.body;
    if (field.number == kExternalData && tensor.external.size() < 100) {
      tensor.external.insert(ReadPair(in_, field.body));
    }
  });
  tensor.shape = ReadShape(message, kDims, tensor.name);
  return tensor;
}

void TensorReader::AddTensor(Extent message, const std::optional<std::string>& name) {
  if (std::optional<Tensor> tensor = ReadTensor(message, name)) model_.tensors.push_back(*std::move(tensor));
}

std::optional<Tensor> TensorReader::ReadTensor(Extent message, const std::optional<std::string>& name) {
  Description tensor = Describe(message);
  tensor.name = name.value_or(tensor.name);
  const DType* dtype = TypeOfCode(kTypes, tensor.type);
  if (tensor.type == kStringType) {
    model_.skipped.push_back({tensor.name, "it holds strings", Skipped::Kind::kStrings});
    return std::nullopt;
  }
  if (dtype == nullptr || tensor.is_segment) {
    model_.skipped.push_back({tensor.name, tensor.is_segment ? "it is a segment of a larger tensor"
                                                             : fmt::format("its type {} is unknown", tensor.type)});
    return std::nullopt;
  }
  const CheckedSize unpacked = Multiply(Product(tensor.shape), dtype->block_bytes);
  const CheckedSize size = unpacked ? CheckedSize(DivideUp(*unpacked, dtype->block_elements)) : std::nullopt;
  if (!size) Fail(tensor, "has an invalid shape");
  if (!tensor.is_external && tensor.raw && tensor.raw->size != *size) {
    Fail(tensor,
         fmt::format("has {} bytes, which is not {} of {}", tensor.raw->size, ShapeText(tensor.shape), dtype->name));
  }
  SourcePtr data = tensor.is_external ? ExternalData(tensor, *size)
                   : tensor.raw       ? Slice(input_.file, *tensor.raw)
                                      : TypedData(tensor, *dtype, *size);
  return Tensor{std::move(tensor.name), dtype, std::move(tensor.shape), std::move(data)};
}

SourcePtr TensorReader::TypedData(const Description& tensor, const DType& dtype, uint64_t size) {
  const auto [field, wire] = TypedFieldOf(dtype);
  // If one packed protobuf field holds all the floats, its bytes are already the tensor's raw data.
  if (const auto run = tensor.last_runs.find(field); run != tensor.last_runs.end() && run->second.size == size) {
    return Slice(input_.file, run->second);
  }
  const bool has_six_bits = dtype == dtypes::kF6E2M3 || dtype == dtypes::kF6E3M2;
  const uint64_t count = has_six_bits ? Product(tensor.shape).value() : size / dtype.word_bytes();
  if (count > tensor.message.size) Fail(tensor, "has too little data for its shape");
  const SourcePtr elements = protobuf::AsElements(input_.file, {tensor.message, field, wire}, count, dtype.word_bytes(),
                                                  "tensor " + Quoted(tensor.name), input_.runtime);
  return has_six_bits ? Slice(PackedToSixBits(elements), {0, size}) : elements;
}

SourcePtr TensorReader::ExternalData(const Description& tensor, uint64_t size) {
  const auto text = [&](const char* key) { return tensor.external.contains(key) ? tensor.external.at(key) : ""; };
  const auto number = [&](const char* key, uint64_t value) {
    const std::string digits = text(key);
    const std::optional<uint64_t> parsed = digits.empty() ? value : ParseWhole(digits);
    if (!parsed) Fail(tensor, fmt::format("has an external {} that is not a number", key));
    return *parsed;
  };
  const std::string location = text("location");
  if (location.empty()) Fail(tensor, "is external, but names no file");
  SourcePtr& file = external_files_[location];
  if (!file) {
    file = input_.RawSibling(location, model_);
    if (!text("checksum").empty()) model_.checks.push_back(Sha1Check(file, text("checksum")));
  }
  if (const uint64_t length = number("length", size); length != size && length != 0) {
    Fail(tensor, "has an external length that does not fit its shape");
  }
  const Extent extent{number("offset", 0), size};
  if (!extent.FitsIn(file->size())) {
    throw FormatError(file->name(), file->size(), "the file ends inside the data of " + Quoted(tensor.name),
                      kFetchAgain);
  }
  return Slice(file, extent);
}

void TensorReader::AddConstant(Extent attribute, const std::string& name) {
  std::string kind;
  std::optional<Extent> tensor;
  std::optional<Extent> sparse;
  bool is_reference = false;
  ForEachField(in_, attribute, [&](const Field& field) {
    if (field.number == kAttributeName) kind = ReadText(in_, field);
    if (field.number == kTensor) tensor = field.body;
    if (field.number == kSparseTensor) sparse = field.body;
    if (field.number == kReference) is_reference = field.body.size > 0;
  });
  // Ignore an attribute that only refers to a parameter of the enclosing ONNX function. The value comes from the node
  // that calls the function.
  if (is_reference) return;
  if (tensor) return AddTensor(*tensor, name);
  if (sparse) return AddSparse(*sparse, name);
  const bool is_float = kind.starts_with("value_float");
  if (!is_float && !kind.starts_with("value_int"))
    return model_.skipped.push_back({name, "it holds strings", Skipped::Kind::kStrings});
  AddNumbers(attribute, name, is_float, kind.ends_with('s'));
}

void TensorReader::AddAttribute(Extent attribute, const std::string& node, bool has_lists_of_weights) {
  constexpr uint64_t kLongestSetting = 64 * kKiB;
  std::string name;
  std::optional<uint64_t> list;
  ForEachField(in_, attribute, [&](const Field& field) {
    if (field.number == kAttributeName) name = node + "." + ReadText(in_, field);
    if (field.number == kFloats || field.number == kInts) list = field.number;
  });
  ForEachField(in_, attribute, [&, count = 0](const Field& field) mutable {
    if (field.number == kTensor) AddTensor(field.body, name);
    if (field.number == kTensors) AddTensor(field.body, fmt::format("{}.{}", name, count++));
    if (field.number == kSparseTensor) AddSparse(field.body, name);
    if (field.number == kString && field.body.size > kLongestSetting)
      model_.skipped.push_back({name, "it is bytes that only its operator can read"});
    RequireWithinLimits(model_, input_.file->name());
  });
  if (list && has_lists_of_weights) AddNumbers(attribute, name, list == kFloats, true);
}

void TensorReader::AddNumbers(Extent attribute, const std::string& name, bool is_float, bool is_list) {
  const DType& dtype = is_float ? dtypes::kF32 : dtypes::kI64;
  const Numbers numbers(attribute, is_list ? (is_float ? kFloats : kInts) : (is_float ? kFloat : kInt),
                        is_float ? Wire::kFixed32 : Wire::kVarint);
  uint64_t count = 0;
  for (Numbers counted = numbers; counted.Next(in_);) ++count;
  // A proto3 writer omits a scalar whose value is zero.
  SourcePtr data = count == 0 ? Zeros(is_list ? 0 : dtype.block_bytes)
                              : protobuf::AsElements(input_.file, numbers, is_list ? count : 1, dtype.block_bytes,
                                                     "constant " + Quoted(name), input_.runtime);
  model_.tensors.push_back({name, &dtype, is_list ? Shape{count} : Shape{}, std::move(data)});
}

void TensorReader::AddSparse(Extent message, const std::optional<std::string>& name) {
  enum SparseField : uint64_t { kValues = 1, kIndices = 2, kDenseDims = 3 };
  std::array<Extent, 3> parts{};
  ForEachField(in_, message, [&](const Field& field) {
    if (field.number == kValues || field.number == kIndices) parts[field.number] = field.body;
  });
  // ONNX stores a sparse tensor's name in its tensor of values.
  std::optional<Tensor> values = ReadTensor(parts[kValues], name);
  const std::optional<Tensor> indices = values ? ReadTensor(parts[kIndices], values->name) : std::nullopt;
  if (!indices) return;
  const Shape shape = ReadShape(message, kDenseDims, values->name);
  if (const auto reason = WhyCannotScatter(*values->dtype, values->element_count(), shape))
    return model_.skipped.push_back({values->name, *reason});
  model_.tensors.push_back({values->name, values->dtype, shape, Scatter(*values, *indices, shape, input_.runtime)});
}

Shape TensorReader::ReadShape(Extent message, uint64_t field, const std::string& name) {
  Shape shape;
  for (Numbers dims(message, field, Wire::kVarint); const std::optional<uint64_t> size = dims.Next(in_);) {
    if (*size > kMaxSize || shape.size() == kMaxDimensions) Fail({message, name}, "has an invalid shape");
    shape.push_back(*size);
  }
  return shape;
}

void TensorReader::Fail(const Description& tensor, std::string_view cause) const {
  in_.FailAt(tensor.message.offset, fmt::format("tensor {} {}", Quoted(tensor.name), cause));
}

}  // namespace tensormount::onnx
