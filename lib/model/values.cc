#include "model/values.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using Kind = DType::Kind;

bool IsInteger(const DType& dtype) {
  return dtype.block_elements == 1 &&
         (dtype.kind == Kind::kBool || dtype.kind == Kind::kSigned || dtype.kind == Kind::kUnsigned);
}

// Whether `dtype` matches a built-in C++ type.
bool IsNative(const DType& dtype) { return IsInteger(dtype) || dtype == dtypes::kF32 || dtype == dtypes::kF64; }

// Calls `work` with a zero of the C++ type that matches `dtype`.
void WithNative(const DType& dtype, const auto& work) {
  const auto by_width = [&](auto one, auto two, auto four, auto eight) {
    if (dtype.block_bytes == 1) {
      work(one);
    } else if (dtype.block_bytes == 2) {
      work(two);
    } else if (dtype.block_bytes == 4) {
      work(four);
    } else {
      work(eight);
    }
  };
  if (dtype == dtypes::kF32) return work(float{});
  if (dtype.kind == Kind::kFloat) return work(double{});
  if (dtype.kind == Kind::kSigned) return by_width(int8_t{}, int16_t{}, int32_t{}, int64_t{});
  by_width(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
}

Tensor Retyped(const Tensor& tensor, const DType& dtype, SourcePtr data) {
  return {tensor.name, &dtype, tensor.shape, std::move(data)};
}

// Divides the stored integers by the tensor's multiplier, giving F32 in C order. If the tensor is stored transposed,
// with its last axis outermost, it is reordered first.
Tensor Unscaled(const Tensor& tensor, Runtime& runtime) {
  const uint32_t width = tensor.dtype->block_bytes;
  SourcePtr data = tensor.data;
  if (tensor.order == ElementOrder::kTransposed && tensor.shape.size() >= 2 && data->size() > 0) {
    const Shape matrix = {tensor.element_count() / tensor.shape.back(), tensor.shape.back()};
    data = Gather(data, width, matrix, ColumnMajorStrides(matrix), runtime);
  }
  const auto divide = [width, multiplier = tensor.multiplier.value()](const uint8_t* in, size_t count, uint8_t* out) {
    for (size_t i = 0; i < count; ++i) {
      StoreAt<float>(out + 4 * i,
                     static_cast<float>(width == 1 ? Load<int8_t>(in + i) : Load<int16_t>(in + 2 * i)) / multiplier);
    }
  };
  return Retyped(tensor, dtypes::kF32,
                 Convert(data, {fmt::format("divide {} by {}", width, *tensor.multiplier), width, 4, divide}));
}

Tensor AsNative(const Tensor& tensor, Runtime& runtime) {
  const DType& dtype = *tensor.dtype;
  if (IsNative(dtype)) return tensor;
  if (tensor.multiplier) return Unscaled(tensor, runtime);
  const auto widen = [&dtype](const uint8_t* in, size_t blocks, uint8_t* out) {
    dtype.widen(in, blocks, reinterpret_cast<float*>(out));
  };
  return Retyped(
      tensor, dtypes::kF32,
      Convert(tensor.data, {fmt::format("widen {}", dtype.name), dtype.block_bytes, 4 * dtype.block_elements, widen}));
}

// Converts in small batches, so that the intermediate floats stay in the CPU cache.
Tensor WidenedAndNarrowed(const Tensor& tensor, const DType& to, const Rounding& rounding) {
  const DType& from = *tensor.dtype;
  const auto convert = [&from, &to, on_overflow = rounding.on_overflow](const uint8_t* in, size_t blocks,
                                                                        uint8_t* out) {
    std::array<float, 2048> values;
    const size_t step = values.size() / from.block_elements;
    bool has_overflowed = false;
    for (size_t first = 0; first < blocks; first += step) {
      const size_t count = std::min(step, blocks - first);
      from.widen(in + first * from.block_bytes, count, values.data());
      has_overflowed |= StoreFloats(to, {values.data(), count * from.block_elements},
                                    out + first * from.block_elements * to.block_bytes);
    }
    if (has_overflowed) on_overflow();
  };
  return Retyped(tensor, to,
                 Convert(tensor.data, {fmt::format("{} to {}", from.name, to.name), from.block_bytes,
                                       to.block_bytes * from.block_elements, convert}));
}

// Rounds `value` to `dtype` and writes it to `out`. Returns the rounded value.
float StoreRounded(const DType& dtype, auto value, uint8_t* out) {
  if (&dtype == &dtypes::kF32) {
    StoreAt<float>(out, static_cast<float>(value));
    return static_cast<float>(value);
  }
  const bool is_half = &dtype == &dtypes::kF16;
  const uint16_t bits = is_half ? ToHalf(static_cast<double>(value)) : ToBFloat16(static_cast<double>(value));
  StoreAt<uint16_t>(out, bits);
  return is_half ? HalfToFloat(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace

std::string WhyUndecodable(const Tensor& tensor) {
  const DType& dtype = *tensor.dtype;
  if (tensor.order == ElementOrder::kCpuSpecific)
    return fmt::format("{} is laid out for one kind of processor", dtype.name);
  if (tensor.multiplier) {
    return std::isfinite(*tensor.multiplier) && *tensor.multiplier != 0 ? "" : "its multiplier is zero or not finite";
  }
  if (dtype.kind == Kind::kComplex) return "it is complex";
  if (!IsNative(dtype) && dtype.widen == nullptr) return fmt::format("there is no decoder for {}", dtype.name);
  if (!dtype.BytesFor(tensor.shape)) return "it ends inside a byte";
  return dtype.why_unavailable != nullptr ? dtype.why_unavailable(dtype) : "";
}

std::string WhyNotWeights(const Tensor& tensor) {
  if (tensor.is_quantised_data)
    return "it holds quantised values whose scales are in other tensors, and needs the dequantize option";
  return WhyUndecodable(tensor);
}

Error OverflowError(const std::string& file, const std::string& tensor, const DType& dtype) {
  return {kUnsupported, file, fmt::format("tensor {} has a value that is too large for {}", Quoted(tensor), dtype.name),
          "choose a wider type"};
}

bool StoreFloats(const DType& dtype, std::span<const float> values, uint8_t* out) {
  if (dtype == dtypes::kF16) return NarrowToHalf(values, out);
  if (dtype == dtypes::kBF16) return NarrowToBFloat16(values, out);
  std::ranges::copy(std::as_bytes(values), reinterpret_cast<std::byte*>(out));
  return false;
}

Tensor AsReals(const Tensor& tensor) {
  if (tensor.dtype->kind != Kind::kComplex) return tensor;
  const uint32_t width = tensor.dtype->word_bytes();
  Tensor reals = Retyped(tensor, width == 2 ? dtypes::kF16 : width == 4 ? dtypes::kF32 : dtypes::kF64, tensor.data);
  reals.shape.push_back(2);
  return reals;
}

Tensor CastTo(const DType& dtype, const Tensor& tensor, Runtime& runtime, Rounding rounding) {
  if (*tensor.dtype == dtype) return tensor;
  if (!rounding.on_overflow) {
    rounding.on_overflow = [&dtype, data = tensor.data, name = tensor.name] {
      throw OverflowError(data->name(), name, dtype);
    };
  }
  if (tensor.dtype->widen != nullptr && dtype != dtypes::kF32 && !rounding.is_an_error) {
    return WidenedAndNarrowed(tensor, dtype, rounding);
  }
  Tensor native = AsNative(tensor, runtime);
  if (*native.dtype == dtype) return native;
  const std::string inexact =
      rounding.is_an_error ? fmt::format("{} cannot hold every value of tensor {}", dtype.name, Quoted(tensor.name))
                           : "";
  const auto round = [&dtype, from = native.dtype, inexact, file = tensor.data, on_overflow = rounding.on_overflow](
                         const uint8_t* in, size_t count, uint8_t* out) {
    bool has_overflowed = false;
    WithNative(*from, [&]<typename T>(T) {
      for (size_t i = 0; i < count; ++i) {
        const T value = Load<T>(in + i * sizeof(T));
        const float stored = StoreRounded(dtype, value, out + i * dtype.block_bytes);
        has_overflowed |= std::isinf(stored) && !std::isinf(value);
        if (!inexact.empty() && static_cast<long double>(stored) != static_cast<long double>(value)) {
          throw Error(kUnsupported, file->name(), inexact, "choose a format that has its type");
        }
      }
    });
    if (has_overflowed) on_overflow();
  };
  return Retyped(tensor, dtype,
                 Convert(native.data, {fmt::format("{} to {}", native.dtype->name, dtype.name),
                                       native.dtype->block_bytes, dtype.block_bytes, round}));
}

ValueReader::ValueReader(const Tensor& tensor, Runtime& runtime)
    : plain_(AsNative(tensor, runtime)), count_(tensor.element_count()) {}

template <typename Real>
void ValueReader::Read(uint64_t first, std::span<Real> out, const ReadOptions& options) const {
  const uint32_t width = plain_.dtype->block_bytes;
  const Bytes bytes = plain_.data->Read({first * width, out.size() * width}, options);
  WithNative(*plain_.dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<Real>(Load<T>(bytes.data() + i * sizeof(T)));
  });
}

template void ValueReader::Read(uint64_t, std::span<double>, const ReadOptions&) const;
template void ValueReader::Read(uint64_t, std::span<long double>, const ReadOptions&) const;

}  // namespace tensormount
