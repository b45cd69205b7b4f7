#include "formats/pytorch/numpy_arrays.h"

#include "base/text.h"
#include "formats/numpy/array.h"
#include "formats/pytorch/blob.h"

namespace tensormount::pytorch {
namespace {

using pickle::Value;
using Kind = Value::Kind;

bool IsNumPyType(const Value& value) { return value.callable() == "numpy.dtype"; }

bool IsJoblibArray(const Value& value) { return value.callable().ends_with("joblib.numpy_pickle.NumpyArrayWrapper"); }

// Returns NumPy's type string, such as "<f4", for a pickled dtype, or "[" for a structured type. A dtype is pickled as
// the call dtype("f4"), followed by the state tuple (version, byte order, subarray, field names, fields, size, ...).
std::string DescrOf(const Value& dtype) {
  const Value state = dtype[Value::kState];
  if (state[3].size() > 0) return "[";
  return std::string(state[1].text()) + std::string(dtype[Value::kArguments][0].text());
}

// Parses the state tuple of a pickled ndarray: (version, shape, dtype, is_fortran, data). The version may be absent. A
// subclass may append more items, such as a mask, or nest the tuple inside its own state.
std::optional<PickledArray> FromState(const Value& state) {
  if (!state.Is(Kind::kList)) return std::nullopt;
  const size_t first = state[0].Is(Kind::kInt) ? 1 : 0;
  PickledArray array{.dtype = state[first + 1], .data = state[first + 3]};
  const Value order = state[first + 2];
  const bool has_order = order.Is(Kind::kBool) || order.Is(Kind::kInt);
  if (!IsNumPyType(array.dtype) || !has_order || !AppendCounts(state[first], array.shape)) return std::nullopt;
  if (order.integer() != 0) array.strides = ColumnMajorStrides(array.shape);
  return array;
}

// Parses the arguments of NumPy's _frombuffer, which pickle protocol 5 uses: (data, dtype, shape, order, axes). `axes`
// is optional, and gives a transposition to apply to the array.
std::optional<PickledArray> FromBuffer(const Value& arguments) {
  PickledArray array{.dtype = arguments[1], .data = arguments[0]};
  Shape axes;
  if (!IsNumPyType(array.dtype) || !AppendCounts(arguments[2], array.shape)) return std::nullopt;
  if (arguments[3].text() == "F") array.strides = ColumnMajorStrides(array.shape);
  if (arguments[3].text() != "K" || !AppendCounts(arguments[4], axes)) return array;
  const Shape stored = std::exchange(array.shape, {});
  const Strides strides = RowMajorStrides(stored);
  for (const uint64_t axis : axes) {
    if (axes.size() != stored.size() || axis >= stored.size() || std::ranges::count(axes, axis) > 1)
      return std::nullopt;
    array.shape.push_back(stored[axis]);
    array.strides.push_back(strides[axis]);
  }
  return array;
}

}  // namespace

std::optional<PickledArray> PickledArray::Of(const Value& value) {
  if (!value.Is(Kind::kObject)) return FromState(value);
  const std::string_view callable = value.callable();
  const Value arguments = value[Value::kArguments];
  if (callable.starts_with("numpy.") && callable.ends_with("._frombuffer")) return FromBuffer(arguments);
  if (callable.starts_with("jax.") && callable.ends_with("_array")) return FromState(arguments[2]);
  if (IsJoblibArray(value)) {
    PickledArray array{.dtype = value.Find("dtype"), .data = value[Value::kAppended]};
    if (!IsNumPyType(array.dtype) || !AppendCounts(value.Find("shape"), array.shape)) return std::nullopt;
    if (value.Find("order").text() == "F") array.strides = ColumnMajorStrides(array.shape);
    return array;
  }
  std::optional<PickledArray> array = FromState(value[Value::kState]);
  if (array && callable.ends_with("._mareconstruct")) array->mask = value[Value::kState][5];
  return array;
}

std::variant<Tensor, Skipped> PickledArray::Rebuild(const std::string& name, const Storages& storages) const {
  const Value code = dtype[Value::kArguments][0];
  const std::string descr = DescrOf(dtype);
  // For a type from the ml_dtypes package, `code` is a class rather than a string. The class has the same name as the
  // PyTorch type, such as bfloat16, so PyTorch's table of types can look it up.
  const DType* type = dtype.Is(Kind::kNone)    ? &dtypes::kBoolean
                      : code.Is(Kind::kGlobal) ? TypeOf(code)
                                               : npy::TypeOf(descr);
  if (type == nullptr || type->block_elements != 1) return npy::Unservable(name, descr);
  const std::optional<pickle::Blob> blob = BlobOf(data, storages.file);
  if (!blob) return Skipped{name, "its data is not in the pickle"};
  const CheckedSize size = type->BytesFor(shape);
  const SourcePtr stored = size && *size <= blob->stored->size() ? Decoded(*blob, size, storages.runtime) : nullptr;
  if (!stored || stored->size() != *size)
    throw Error(kMalformed, storages.file, "array " + Quoted(name) + " has a size that does not match its shape",
                kExportAgain);
  return Tensor{name, type, shape,
                npy::InCOrder(stored, *type, descr.starts_with('>'), shape, strides, storages.runtime)};
}

std::optional<Extent> SkipJoblibData(const Value& object, Cursor& in) {
  constexpr std::string_view kWhat = "an array";
  Shape shape;
  if (!IsJoblibArray(object) || !AppendCounts(object.Find("shape"), shape)) return std::nullopt;
  const Value dtype = object.Find("dtype");
  const Value code = dtype[Value::kArguments][0];
  constexpr int64_t kHasObjects = 1;
  if ((dtype[Value::kState][7].integer() & kHasObjects) != 0) {  // An object array is stored as a nested pickle.
    const uint64_t start = in.offset();
    const pickle::Document passed_over(in);
    return Extent{start, in.offset() - start};
  }
  if (object.Find("numpy_array_alignment_bytes").integer() > 0) in.Skip(in.Read<uint8_t>(kWhat), kWhat);
  const int64_t recorded = dtype[Value::kState][5].integer();
  const CheckedSize item_size = recorded > 0 ? recorded : npy::ItemSizeOf(code.text());
  return in.Skip(Multiply(Product(shape), item_size).value_or(kMaxSize), kWhat);
}

}  // namespace tensormount::pytorch
