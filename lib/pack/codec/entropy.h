#pragma once

#include <array>

#include "base/bytes.h"

// zstd, as the codings use it.
namespace tensormount::pack {

// A smaller saving than this is not worth decoding a plane for.
inline constexpr double kWorthwhilePlane = 0.97;

// kFast takes the cascade wherever that is within about a point of the smallest size.
enum class Goal { kFast, kSmallest };

enum class Effort { kEntropyOnly, kMatches };

// Returns the compressed size, or `into.size()` if it would need all of that or more.
size_t Zstd(ByteSpan bytes, Effort effort, MutableByteSpan into);
// False unless `stored` decodes to exactly as many bytes as `into` has.
bool Unzstd(ByteSpan stored, MutableByteSpan into);

using Histogram = std::array<uint32_t, 256>;
Histogram HistogramOf(ByteSpan bytes);

// The share of their size that an ideal coder of single bytes would need.
double Entropy(ByteSpan bytes);

// Runs from across `bytes`, each starting on an element. All of them, if they are few. Long runs show whether they
// repeat themselves, and many show better how common each value is.
Bytes SampleOf(const Bytes& bytes, size_t size, size_t runs = 4);

inline bool IsConstant(ByteSpan bytes) { return std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0; }

}  // namespace tensormount::pack
