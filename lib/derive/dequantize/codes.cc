#include "derive/dequantize/codes.h"

#include <fmt/ranges.h>

#include "base/vectorised.h"
#include "derive/computed.h"
#include "model/limits.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

using dtypes::kQuantised;

// Unpacks `count` groups of eight `kBits`-bit integers to floats. Each group fills exactly `kBits` bytes.
template <uint32_t kBits>
void WidenEights(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (; count > 0; --count, in += kBits, out += 8) {
    uint64_t word = 0;
    std::memcpy(&word, in, kBits);
    for (uint32_t i = 0; i < 8; ++i)
      out[i] = static_cast<float>(static_cast<int>(word >> i * kBits) & ((1 << kBits) - 1));
  }
}

template <int kFirstShift>
void WidenNibbles(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) {
    out[2 * i] = static_cast<float>(in[i] >> kFirstShift & 15);
    out[2 * i + 1] = static_cast<float>(in[i] >> (4 - kFirstShift) & 15);
  }
}

TENSORMOUNT_VECTORISED void WidenLowFirst(const uint8_t* in, size_t count, float* out) {
  WidenNibbles<0>(in, count, out);
}
TENSORMOUNT_VECTORISED void WidenHighFirst(const uint8_t* in, size_t count, float* out) {
  WidenNibbles<4>(in, count, out);
}

TENSORMOUNT_VECTORISED void WidenUnsigned(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = in[i];
}

TENSORMOUNT_VECTORISED void WidenSigned(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<int8_t>(in[i]);
}

void CopyFloats(const uint8_t* in, size_t count, float* out) { std::memcpy(out, in, count * sizeof(float)); }

TENSORMOUNT_VECTORISED void ExtractNibbles(const uint8_t* __restrict words, size_t count, int shift,
                                           uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = Load<uint32_t>(words + 4 * i) >> shift & 15;
}

constexpr DType kBitStreams[] = {
    {"1 bit", kQuantised, 1, 8, WidenEights<1>},  {"2 bits", kQuantised, 2, 8, WidenEights<2>},
    {"3 bits", kQuantised, 3, 8, WidenEights<3>}, {"4 bits", kQuantised, 1, 2, WidenLowFirst},
    {"5 bits", kQuantised, 5, 8, WidenEights<5>}, {"6 bits", kQuantised, 6, 8, WidenEights<6>},
    {"7 bits", kQuantised, 7, 8, WidenEights<7>}, {"8 bits", kQuantised, 1, 1, WidenUnsigned}};

}  // namespace

constexpr DType kHighNibbleFirst{"4 bits, high first", kQuantised, 1, 2, WidenHighFirst};
constexpr DType kSignedBytes{"signed bytes", kQuantised, 1, 1, WidenSigned};
constexpr DType kFloats{"floats", kQuantised, 4, 1, CopyFloats};

const DType& BitStream(uint32_t bits) { return kBitStreams[bits - 1]; }

const DType* CodesOf(const DType& dtype) {
  if (dtype == dtypes::kU8) return &BitStream(8);
  if (dtype == dtypes::kI8) return &kSignedBytes;
  if (dtype == dtypes::kF32) return &kFloats;
  return dtype.widen != nullptr ? &dtype : nullptr;
}

Tensor TransposedNibbles(const Tensor& words, const std::array<uint8_t, 8>& columns, Runtime& runtime) {
  Tensor codes = Transposed(words, runtime);
  codes.dtype = &dtypes::kU8;
  codes.shape.rbegin()[1] *= 8;
  if (codes.data->size() == 0) return codes;
  RequireAtMost(codes.shape.back(), kLongestRow, "elements in a row", words.data->name());
  const auto length = static_cast<uint32_t>(codes.shape.back());
  const auto spread = [length, columns](const uint8_t* in, size_t rows, uint8_t* out) {
    for (; rows > 0; --rows, in += 4 * length, out += 8 * length) {
      for (int half = 0; half < 8; ++half) ExtractNibbles(in, length, 4 * half, out + columns[half] * length);
    }
  };
  codes.data = Convert(codes.data, {fmt::format("spread {} as {}", length, columns), 4 * length, 8 * length, spread});
  return codes;
}

Tensor UnpackedToI8(Tensor integers) {
  const uint32_t count = integers.dtype->block_elements;
  const int bits = static_cast<int>(8 / count);
  const int sign = integers.dtype->kind == dtypes::kSigned ? 1 << (bits - 1) : 0;
  const auto unpack = [=](const uint8_t* in, size_t bytes, uint8_t* out) {
    for (; bytes > 0; --bytes, ++in) {
      for (int shift = 0; shift < 8; shift += bits) *out++ = ((*in >> shift & ((1 << bits) - 1)) ^ sign) - sign;
    }
  };
  const SourcePtr bytes = Convert(integers.data, {fmt::format("unpack {}", integers.dtype->name), 1, count, unpack});
  integers.data = Slice(bytes, {0, integers.element_count()});
  integers.dtype = &dtypes::kI8;
  return integers;
}

Tensor Reinterpreted(Tensor bytes, const DType& dtype) {
  if (*bytes.dtype == dtypes::kU8) bytes.dtype = &dtype;
  return bytes;
}

}  // namespace tensormount::derive
