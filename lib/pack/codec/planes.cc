#include "pack/codec/planes.h"

#include <cstring>

#include "base/vectorised.h"

namespace tensormount::pack {
namespace {

template <size_t kWidth, bool kRotated>
void Split(const uint8_t* __restrict in, size_t count, uint8_t* __restrict out) {
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) {
    for (size_t k = 0; k + 2 < kWidth; ++k) out[k * count + i] = in[i * kWidth + k];
    const uint8_t low = in[i * kWidth + kWidth - 2];
    const uint8_t high = in[i * kWidth + kWidth - 1];
    out[(kWidth - 2) * count + i] = kRotated ? low << 1 | high >> 7 : low;
    out[(kWidth - 1) * count + i] = kRotated ? high << 1 | low >> 7 : high;
  }
}

template <size_t kWidth, bool kRotated>
void Merge(const std::array<const uint8_t*, 8> planes, size_t count, uint8_t* __restrict out) {
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) {
    for (size_t k = 0; k + 2 < kWidth; ++k) out[i * kWidth + k] = planes[k][i];
    const uint8_t low = planes[kWidth - 2][i];
    const uint8_t high = planes[kWidth - 1][i];
    out[i * kWidth + kWidth - 2] = kRotated ? low >> 1 | high << 7 : low;
    out[i * kWidth + kWidth - 1] = kRotated ? high >> 1 | low << 7 : high;
  }
}

template <int kLeft>
void CopyRotated(const uint8_t* __restrict in, size_t count, bool is_rotated, uint8_t* __restrict out) {
  if (!is_rotated) std::memcpy(out, in, count);
  for (size_t i = 0; is_rotated && i < count; ++i) out[i] = (in[i] << kLeft & 0xFF) + (in[i] >> (8 - kLeft));
}

// Calls work<width, rotated>(), so that each layout gets a loop of its own.
void ForLayout(PlaneLayout layout, const auto& work) {
  const auto with_width = [&]<size_t kWidth>() {
    if (layout.rotated) {
      work.template operator()<kWidth, true>();
    } else {
      work.template operator()<kWidth, false>();
    }
  };
  if (layout.width == 2) with_width.template operator()<2>();
  if (layout.width == 4) with_width.template operator()<4>();
  if (layout.width == 8) with_width.template operator()<8>();
}

}  // namespace

TENSORMOUNT_VECTORISED void SplitPlanes(const uint8_t* elements, size_t count, PlaneLayout layout, uint8_t* planes) {
  if (layout.width == 1) CopyRotated<1>(elements, count, layout.rotated, planes);
  ForLayout(layout, [&]<size_t kWidth, bool kRotated>() { Split<kWidth, kRotated>(elements, count, planes); });
}

TENSORMOUNT_VECTORISED void MergePlanes(const std::array<const uint8_t*, 8>& planes, size_t count, PlaneLayout layout,
                                        uint8_t* elements) {
  if (layout.width == 1) CopyRotated<7>(planes[0], count, layout.rotated, elements);
  ForLayout(layout, [&]<size_t kWidth, bool kRotated>() { Merge<kWidth, kRotated>(planes, count, elements); });
}

}  // namespace tensormount::pack
