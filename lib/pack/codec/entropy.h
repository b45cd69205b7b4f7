#pragma once

// The sampling and entropy estimates that guide the choice of coding.

#include <array>

#include "base/bytes.h"

namespace tensormount::pack {

// A byte plane (byte k of every element) is compressed only if it shrinks below this fraction of its size.
inline constexpr double kWorthwhilePlane = 0.97;

using Histogram = std::array<uint32_t, 256>;
Histogram HistogramOf(ByteSpan bytes);

// The order-0 entropy of `bytes`, from 0 to 1, where 1 means 8 bits per byte.
double Entropy(ByteSpan bytes);

// Samples `size` bytes as `runs` evenly spaced runs, each aligned to an element. Returns all of `bytes` if they are no
// longer than `size`. A few long runs reveal repeated sequences; many short runs estimate byte frequencies better.
Bytes SampleOf(const Bytes& bytes, size_t size, size_t runs = 4);

inline bool IsConstant(ByteSpan bytes) { return std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0; }

}  // namespace tensormount::pack
