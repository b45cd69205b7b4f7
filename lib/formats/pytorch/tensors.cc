#include "formats/pytorch/tensors.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/pytorch/blob.h"
#include "formats/pytorch/legacy.h"
#include "formats/pytorch/numpy_arrays.h"
#include "model/layout.h"
#include "model/limits.h"
#include "model/values.h"
#include "source/compose.h"

namespace tensormount::pytorch {
namespace {

using pickle::Value;
using Kind = Value::Kind;

constexpr DType kC32{"C32", DType::Kind::kComplex, 4};
constexpr DType kQInt8{"qint8", DType::Kind::kQuantised, 1};
constexpr DType kQUInt8{"quint8", DType::Kind::kQuantised, 1};
constexpr DType kQInt32{"qint32", DType::Kind::kQuantised, 4};

// The names of torch's storage classes and dtypes.
constexpr TypeCode<std::string_view> kTypes[] = {
    {"FloatStorage", &dtypes::kF32},
    {"float32", &dtypes::kF32},
    {"BFloat16Storage", &dtypes::kBF16},
    {"bfloat16", &dtypes::kBF16},
    {"HalfStorage", &dtypes::kF16},
    {"float16", &dtypes::kF16},
    {"DoubleStorage", &dtypes::kF64},
    {"float64", &dtypes::kF64},
    {"LongStorage", &dtypes::kI64},
    {"int64", &dtypes::kI64},
    {"IntStorage", &dtypes::kI32},
    {"int32", &dtypes::kI32},
    {"ShortStorage", &dtypes::kI16},
    {"int16", &dtypes::kI16},
    {"CharStorage", &dtypes::kI8},
    {"int8", &dtypes::kI8},
    {"ByteStorage", &dtypes::kU8},
    {"uint8", &dtypes::kU8},
    {"UntypedStorage", &dtypes::kU8},
    {"BoolStorage", &dtypes::kBoolean},
    {"bool", &dtypes::kBoolean},
    {"ComplexFloatStorage", &dtypes::kC64},
    {"complex64", &dtypes::kC64},
    {"ComplexDoubleStorage", &dtypes::kC128},
    {"complex128", &dtypes::kC128},
    {"QInt8Storage", &kQInt8},
    {"QUInt8Storage", &kQUInt8},
    {"QInt32Storage", &kQInt32},
    {"uint16", &dtypes::kU16},
    {"uint32", &dtypes::kU32},
    {"uint64", &dtypes::kU64},
    {"float8_e4m3fn", &dtypes::kF8E4M3},
    {"float8_e5m2", &dtypes::kF8E5M2},
    {"float8_e4m3fnuz", &dtypes::kF8E4M3Fnuz},
    {"float8_e5m2fnuz", &dtypes::kF8E5M2Fnuz},
    {"float8_e8m0fnu", &dtypes::kF8E8M0},
    {"float4_e2m1fn_x2", &dtypes::kF4},
    {"complex32", &kC32},
};

constexpr std::pair<std::string_view, std::string_view> kNotDense[] = {
    {"_rebuild_sparse_tensor", "it is sparse"},
    {"_rebuild_sparse_csr_tensor", "it is sparse"},
    {"_rebuild_nested_tensor", "it is a nested tensor"},
    {"_rebuild_meta_tensor_no_storage", "it is a meta tensor, which has no data"},
};

std::string_view LastPart(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

// A pickled call to one of torch's rebuild functions. Unwrapped() removes the outer calls that only give the tensor a
// Python subclass or a device.
struct Call {
  std::string_view function;
  Value arguments;
};

Call Unwrapped(const Value& value) {
  const auto in_torch = [](std::string_view name) { return name.starts_with("torch.") ? LastPart(name) : ""; };
  Call call{in_torch(value.callable()), value[Value::kArguments]};
  for (int depth = 0; depth < 8; ++depth) {  // The depth is limited, since a pickle can wrap a value in itself.
    const Value first = call.arguments[0];
    if (call.function.starts_with("_rebuild_from_type")) {
      call = {in_torch(first.text()), call.arguments[2]};
    } else if (call.function.starts_with("_rebuild_parameter") ||
               call.function == "_rebuild_device_tensor_from_cpu_tensor") {
      call = {in_torch(first.callable()), first[Value::kArguments]};
    }
  }
  return call;
}

// Negates the real parts, the imaginary parts, or both. For a type that is not complex, only `real` applies.
SourcePtr Negated(SourcePtr data, const DType& dtype, bool real, bool imaginary) {
  const uint32_t width = dtype.word_bytes();
  const bool is_integer = dtype.kind != DType::Kind::kFloat && dtype.kind != DType::Kind::kComplex;
  const auto negate = [=, size = dtype.block_bytes](const uint8_t* in, size_t elements, uint8_t* out) {
    for (size_t at = 0; at < elements * size; at += width) {
      uint64_t word = 0;
      std::memcpy(&word, in + at, width);
      if (at % size == 0 ? real : imaginary) word = is_integer ? 0 - word : word ^ uint64_t { 1 } << (8 * width - 1);
      std::memcpy(out + at, &word, width);
    }
  };
  return Convert(std::move(data), {fmt::format("negate {} {} {}", dtype.name, real, imaginary), dtype.block_bytes,
                                   dtype.block_bytes, negate});
}

[[noreturn]] void FailTensor(const std::string& name, std::string_view cause, const Storages& storages) {
  throw Error(kMalformed, storages.file, fmt::format("tensor {} {}", Quoted(name), cause), kExportAgain);
}

// A tensor from a TPU or similar device is pickled as (NumPy array, dtype, ...). NumPy lacks bfloat16, so a bfloat16
// tensor is saved as a float32 array, and is cast back here.
std::variant<Tensor, Skipped> FromArray(const PickledArray& array, const Value& type, const std::string& name,
                                        const Storages& storages) {
  std::variant<Tensor, Skipped> rebuilt = array.Rebuild(name, storages);
  const Tensor* tensor = std::get_if<Tensor>(&rebuilt);
  if (tensor == nullptr || tensor->dtype == TypeOf(type)) return rebuilt;
  if (TypeOf(type) == &dtypes::kBF16 && tensor->dtype == &dtypes::kF32)
    return CastTo(dtypes::kBF16, *tensor, storages.runtime);
  return Skipped{name, "its array is not of its type, " + Quoted(type.text())};
}

class Rebuilder {
 public:
  Rebuilder(const std::string& name, const Storages& storages) : name_(name), storages_(storages) {}

  // Rebuilds a tensor from the arguments of a _rebuild_tensor call in the pickle. The arguments are (storage, offset,
  // size, stride, ignored, ignored, dtype, flags). Only _rebuild_tensor_v3 has the dtype, and `has_type` is true for
  // that function.
  std::variant<Tensor, Skipped> Rebuild(const Value& arguments, bool has_type) const {
    const Value id = arguments[0][0];
    const bool is_embedded = arguments[0].callable() == "torch.storage._load_from_bytes";
    if (!is_embedded && (!arguments[0].Is(Kind::kPersistent) || id[0].text() != "storage")) {
      return Skipped{name_, "its storage is of a kind that is not known"};
    }
    const Value type = has_type ? arguments[6] : id[1];
    auto [storage, dtype] = is_embedded ? Embedded(arguments[0]) : std::pair<SourcePtr, const DType*>();
    if (has_type || !is_embedded) dtype = TypeOf(type);
    if (dtype == nullptr) return Skipped{name_, "its type " + Quoted(type.text()) + " is unknown"};
    if (!is_embedded) storage = storages_.find(id[2].text());
    if (!storage)
      return Skipped{name_, "its storage " + Quoted(id[2].text()) + " cannot be found", Skipped::Kind::kLost};

    // In files from before PyTorch 1.6, the storage may be a slice of a larger one. id[5] is then (key, offset, count).
    const CheckedSize offset = Add(Count(arguments[1]), id[5].Is(Kind::kList) ? Count(id[5][1]) : 0);
    Tensor tensor = View{dtype, offset, Counts(arguments[2]), Counts(arguments[3])}.Of(storage, name_, storages_);

    const Value flags = arguments[has_type ? 7 : 6];
    const bool negative = flags.Find("neg").integer() != 0;
    const bool conjugate = flags.Find("conj").integer() != 0;
    if (negative || conjugate) tensor.data = Negated(tensor.data, *dtype, negative, negative != conjugate);
    return tensor;
  }

 private:
  // Returns the data and type of a storage (raw tensor data) that pickle.dump embedded in the pickle. The argument of
  // `call` is a byte string that holds a whole torch.save file. That file has the layout from before PyTorch 1.6, and
  // contains just the one storage.
  std::pair<SourcePtr, const DType*> Embedded(const Value& call) const {
    constexpr uint64_t kMaxSteps = 1000;
    const auto [known, is_new] = storages_.embedded.try_emplace(call.place());
    const std::optional<pickle::Blob> blob = is_new ? BlobOf(call[Value::kArguments][0], storages_.file) : std::nullopt;
    if (!blob) return known->second;
    const LegacyFile file(Decoded(*blob, std::nullopt, storages_.runtime), kMaxSteps);
    if (file.storages.size() == 1) known->second = {file.storages.begin()->second, TypeOf(file.tree->root()[0][1])};
    return known->second;
  }

  uint64_t Count(const Value& value) const {
    if (!value.Is(Kind::kInt) || value.integer() < 0) Fail("has an offset, size or stride that is not a count");
    return value.integer();
  }

  Shape Counts(const Value& value) const {
    Shape counts;
    if (!AppendCounts(value, counts)) Fail("has a size or strides that make no sense");
    return counts;
  }

  [[noreturn]] void Fail(std::string_view cause) const { FailTensor(name_, cause, storages_); }

  const std::string& name_;
  const Storages& storages_;
};

}  // namespace

const DType* TypeOf(const Value& global) { return TypeNamed(LastPart(global.text())); }

const DType* TypeNamed(std::string_view name) { return TypeOfCode(kTypes, name); }

Tensor View::Of(const SourcePtr& storage, const std::string& name, const Storages& storages) const {
  if (strides.size() != shape.size() || shape.size() > kMaxDimensions)
    FailTensor(name, "has a size and strides that do not match", storages);
  const CheckedSize start = Multiply(offset, dtype->block_bytes);
  const CheckedSize span = Multiply(ElementsSpanned(shape, strides), dtype->block_bytes);
  if (!start || !span || (*span > 0 && !Extent{*start, *span}.FitsIn(storage->size())))
    FailTensor(name, "reaches past the end of its storage", storages);
  SourcePtr data =
      Gather(Slice(storage, {*span > 0 ? *start : 0, *span}), dtype->block_bytes, shape, strides, storages.runtime);
  if (storages.order == std::endian::big) data = FromBigEndian(data, *dtype);
  return {name, dtype, InElements(shape, *dtype), std::move(data)};
}

bool AppendCounts(const Value& value, std::vector<uint64_t>& counts) {
  const Value list = value.callable() == "torch.Size" ? value[Value::kArguments][0] : value;
  if (!list.Is(Kind::kList) || list.size() > kMaxDimensions) return false;
  for (size_t i = 0; i < list.size(); ++i) {
    const Value count = list[i];
    if (!count.Is(Kind::kInt) || count.integer() < 0) return false;
    counts.push_back(count.integer());
  }
  return true;
}

Shape InElements(Shape shape, const DType& dtype) {
  if (dtype.block_elements == 1) return shape;
  if (shape.empty()) shape = {1};
  shape.back() *= dtype.block_elements;
  return shape;
}

Value ArgumentsOf(const Value& tensor) { return Unwrapped(tensor).arguments; }

bool IsTensor(const Value& value) { return Unwrapped(value).function.starts_with("_rebuild_"); }

Value AttributesOf(const Value& tensor) {
  const std::string_view function = LastPart(tensor.callable());
  const bool has_some = function.starts_with("_rebuild_from_type") || function == "_rebuild_parameter_with_state";
  return has_some ? tensor[Value::kArguments][3] : tensor[Value::kState];
}

void AddTo(Model& model, std::variant<Tensor, Skipped> rebuilt) {
  if (auto* tensor = std::get_if<Tensor>(&rebuilt)) return model.tensors.push_back(std::move(*tensor));
  model.skipped.push_back(std::get<Skipped>(std::move(rebuilt)));
}

bool AddIfTensor(const Value& value, const std::string& name, const Storages& storages, Model& model) {
  const Call call = Unwrapped(value);
  for (const auto& [function, reason] : kNotDense) {
    if (call.function != function) continue;
    model.skipped.push_back({name, std::string(reason)});
    return true;
  }
  if (!call.function.starts_with("_rebuild_")) return false;
  if (const std::optional<PickledArray> array = PickledArray::Of(call.arguments[0])) {
    AddTo(model, FromArray(*array, call.arguments[1], name, storages));
    return true;
  }
  if (!call.function.starts_with("_rebuild_tensor") && call.function != "_rebuild_qtensor") return false;
  AddTo(model, Rebuilder(name, storages).Rebuild(call.arguments, call.function == "_rebuild_tensor_v3"));
  return true;
}

}  // namespace tensormount::pytorch
