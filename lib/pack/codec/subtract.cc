#include "pack/codec/subtract.h"

#include <limits>
#include <vector>

#include "base/vectorised.h"

namespace tensormount::pack {
namespace {

template <typename T>
T SignBit(Numbers numbers) {
  return numbers.mantissa_bits == 0 ? 0 : T{1} << (8 * sizeof(T) - 1);
}

// Returns all ones if the top bit of `number` is set, and otherwise zero.
template <typename T>
T Negative(T number) {
  return static_cast<std::make_signed_t<T>>(number) < 0 ? std::numeric_limits<T>::max() : 0;
}

TENSORMOUNT_VECTORISED uint64_t BitsInUse(ByteSpan elements, size_t width) {
  uint64_t all = 0;
  ForWidth(width, [&]<typename T>() {
    T bits = 0;
    for (size_t i = 0; i < elements.size() / sizeof(T); ++i) bits |= Load<T>(elements.data() + i * sizeof(T));
    all = bits;
  });
  return all;
}

// Returns the 95th percentile of a sample of exponents. AssignGroups gives one group to this exponent and to each of
// the next few below it. All smaller exponents share the last group. The maximum would be a poor choice, because one
// huge outlier would push every other element into that last group.
uint16_t TopExponent(ByteSpan reference, Numbers numbers) {
  constexpr size_t kSamples = 256;
  std::vector<uint16_t> exponents;
  ForWidth(numbers.width, [&]<typename T>() {
    for (size_t i = 0; i < kSamples; ++i) {
      const T element = Load<T>(&reference[i * 10007 % (reference.size() / sizeof(T)) * sizeof(T)]);
      exponents.push_back(static_cast<T>(element & ~SignBit<T>(numbers)) >> numbers.mantissa_bits);
    }
  });
  std::ranges::sort(exponents);
  return exponents[kSamples * 95 / 100];
}

// The loops below take all arguments by value. The compiler then knows that writing the output cannot change them.

template <typename T>
void SubtractAll(const uint8_t* elements, const uint8_t* reference, size_t count, Numbers numbers, uint8_t* steps) {
  const T sign = SignBit<T>(numbers);
  const T magnitude = ~sign;
  const int zeros = numbers.zero_bits % (8 * sizeof(T));
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) {
    const T base = Load<T>(reference + i * sizeof(T));
    const T turned = Load<T>(elements + i * sizeof(T)) ^ (base & sign);
    const T ordered = turned ^ (Negative<T>(turned & sign) & magnitude);
    const T difference = static_cast<std::make_signed_t<T>>(ordered - (base & magnitude)) >> zeros;
    StoreAt<T>(steps + i * sizeof(T), static_cast<T>(difference << 1) ^ Negative(difference));
  }
}

template <typename T>
void AddAll(uint8_t* steps, const uint8_t* reference, size_t count, Numbers numbers) {
  const T sign = SignBit<T>(numbers);
  const T magnitude = ~sign;
  const T unit = T{1} << numbers.zero_bits;
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) {
    const T base = Load<T>(reference + i * sizeof(T));
    const T step = Load<T>(steps + i * sizeof(T));
    const T difference = static_cast<T>(step >> 1) ^ static_cast<T>(-(step & 1));
    const T ordered = 1U * difference * unit + (base & magnitude);
    const T turned = ordered ^ (Negative<T>(ordered & sign) & magnitude);
    StoreAt<T>(steps + i * sizeof(T), (turned & static_cast<T>(-unit)) ^ (base & sign));
  }
}

// Computes each element's group from its exponent. `shift` is the number of mantissa bits. Passing it as a compile-time
// constant lets the compiler vectorise the shift without widening the elements.
template <typename T>
void KeyAll(const uint8_t* reference, size_t count, Numbers numbers, auto shift, uint8_t* keys) {
  const T magnitude = ~SignBit<T>(numbers);
  using Wide = std::conditional_t<sizeof(T) == 1, uint16_t, T>;
  const Wide top = numbers.top_exponent;
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) {
    const Wide exponent = static_cast<T>(Load<T>(reference + i * sizeof(T)) & magnitude) >> shift;
    keys[i] = std::min<Wide>(top - std::min(top, exponent), kGroups - 1);
  }
}

}  // namespace

Numbers Numbers::Of(const DType* dtype, uint64_t size) {
  constexpr TypeCode<uint8_t> kMantissaBits[] = {
      {3, &dtypes::kF8E4M3}, {3, &dtypes::kF8E4M3Fnuz}, {2, &dtypes::kF8E5M2}, {2, &dtypes::kF8E5M2Fnuz},
      {7, &dtypes::kBF16},   {10, &dtypes::kF16},       {23, &dtypes::kF32},   {23, &dtypes::kC64},
      {52, &dtypes::kF64},   {52, &dtypes::kC128}};
  if (dtype == nullptr || dtype->word_bytes() == 0 || size % dtype->word_bytes() != 0) return {};
  const Numbers numbers{static_cast<uint8_t>(dtype->word_bytes()), CodeOfType(kMantissaBits, dtype).value_or(0)};
  return numbers.is_valid() ? numbers : Numbers();
}

bool Numbers::is_valid() const {
  return std::has_single_bit(width) && width <= 8 && mantissa_bits < 8 * width - 1 && zero_bits < 8 * width;
}

Numbers FitToElements(Numbers numbers, ByteSpan elements, ByteSpan reference) {
  const uint64_t in_use = BitsInUse(elements, numbers.width) | BitsInUse(reference, numbers.width);
  numbers.zero_bits = std::min<int>(std::countr_zero(in_use), numbers.mantissa_bits);
  numbers.top_exponent = numbers.mantissa_bits == 0 ? 0 : TopExponent(reference, numbers);
  return numbers;
}

TENSORMOUNT_VECTORISED void Subtract(ByteSpan elements, const uint8_t* reference, Numbers numbers, uint8_t* steps) {
  ForWidth(numbers.width, [&]<typename T>() {
    SubtractAll<T>(elements.data(), reference, elements.size() / sizeof(T), numbers, steps);
  });
}

TENSORMOUNT_VECTORISED void AddInPlace(MutableByteSpan steps, const uint8_t* reference, Numbers numbers) {
  ForWidth(numbers.width, [&]<typename T>() { AddAll<T>(steps.data(), reference, steps.size() / sizeof(T), numbers); });
}

TENSORMOUNT_VECTORISED std::array<size_t, kGroups> AssignGroups(ByteSpan reference, Numbers numbers, uint8_t* keys) {
  const size_t count = reference.size() / numbers.width;
  if (numbers.mantissa_bits == 0) numbers.top_exponent = 0;
  if (numbers.width == 2 && numbers.mantissa_bits == 7) {
    KeyAll<uint16_t>(reference.data(), count, numbers, std::integral_constant<int, 7>(), keys);
  } else {
    ForWidth(numbers.width, [&]<typename T>() {
      KeyAll<T>(reference.data(), count, numbers, static_cast<int>(numbers.mantissa_bits % (8 * sizeof(T))), keys);
    });
  }
  return BestLoops().count_keys(keys, count);
}

}  // namespace tensormount::pack
