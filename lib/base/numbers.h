#pragma once

// Byte ranges, overflow-checked sizes, and unaligned loads and stores.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>

namespace tensormount {

static_assert(std::endian::native == std::endian::little, "tensor files are served in the host's byte order");

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// The largest size that a file can have. Add and Multiply never return more than this, so adding a small number to
// their result cannot overflow a uint64_t.
inline constexpr uint64_t kMaxSize = INT64_MAX;

// A run of bytes.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  bool FitsIn(uint64_t total) const { return offset <= total && size <= total - offset; }
  // Returns the intersection of the two extents, which may be empty.
  Extent Overlap(Extent other) const {
    const uint64_t start = std::max(offset, other.offset);
    return {start, std::max(start, std::min(end(), other.end())) - start};
  }
  auto operator<=>(const Extent&) const = default;
};

// A size computed from untrusted numbers. It is nullopt once any step has overflowed.
using CheckedSize = std::optional<uint64_t>;

inline CheckedSize Add(CheckedSize a, CheckedSize b) {
  uint64_t sum = 0;
  if (!a || !b || __builtin_add_overflow(*a, *b, &sum) || sum > kMaxSize) return std::nullopt;
  return sum;
}

inline CheckedSize Multiply(CheckedSize a, CheckedSize b) {
  uint64_t product = 0;
  if (!a || !b || __builtin_mul_overflow(*a, *b, &product) || product > kMaxSize) return std::nullopt;
  return product;
}

inline CheckedSize Product(std::span<const uint64_t> factors) {
  if (std::ranges::count(factors, 0) > 0) return 0;
  CheckedSize product = 1;
  for (const uint64_t factor : factors) product = Multiply(product, factor);
  return product;
}

constexpr uint64_t DivideUp(uint64_t value, uint64_t unit) { return value / unit + (value % unit != 0 ? 1 : 0); }
constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) { return DivideUp(value, unit) * unit; }

// Reads a number from an address of any alignment.
template <typename T>
T Load(const void* from, std::endian order = std::endian::little) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  if (order == std::endian::big) std::ranges::reverse(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

template <typename T>
void StoreAt(void* to, std::type_identity_t<T> value) {
  std::memcpy(to, &value, sizeof(T));
}

// Appends a little-endian number. The caller must spell out `T`, as in Append<uint32_t>, because `T` sets the number of
// bytes written.
template <typename T>
void Append(std::string& out, std::type_identity_t<T> value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace tensormount
