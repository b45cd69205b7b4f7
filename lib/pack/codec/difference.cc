#include "pack/codec/difference.h"

#include <utility>

#include "pack/codec/planes.h"
#include "pack/codec/strings.h"
#include "pack/codec/subtract.h"

namespace tensormount::pack {
namespace {

constexpr size_t kNumbersSize = 5;

// Rebuilds the elements in three stages. It puts the deltas, which are stored grouped by exponent, back in order. It
// then interleaves their byte planes, and adds the reference. It works on one small strip at a time, so that the data
// stays in the CPU cache between the stages.
void Restore(GroupedPlanes groups, ByteSpan keys, ByteSpan reference, Numbers numbers, uint8_t* out) {
  std::array<uint8_t, 8 * kKiB> strip;
  for (size_t first = 0; first < keys.size(); first += strip.size() / numbers.width) {
    const size_t count = std::min(strip.size() / numbers.width, keys.size() - first);
    BestLoops().ungroup(groups, &keys[first], count, strip.data());
    std::array<const uint8_t*, 8> planes{};
    for (size_t k = 0; k < numbers.width; ++k) planes[k] = &strip[k * count];
    const size_t offset = first * numbers.width;
    MergePlanes(planes, count, {numbers.width}, out + offset);
    AddInPlace({out + offset, count * numbers.width}, &reference[offset], numbers);
  }
}

}  // namespace

Bytes EncodeDifference(ByteSpan bytes, ByteSpan reference, const DType* dtype, Goal goal) {
  const Numbers numbers = FitToElements(Numbers::Of(dtype, bytes.size()), bytes, reference);
  const Buffer keys(bytes.size() / numbers.width);
  const std::array<size_t, kGroups> counts = AssignGroups(reference, numbers, keys.data());
  const Buffer grouped(bytes.size() + kGroups * kSlack);
  GroupStarts starts{grouped.data()};
  for (size_t key = 1; key < kGroups; ++key) starts[key] = starts[key - 1] + counts[key - 1] * numbers.width + kSlack;
  Buffer buffer(bytes.size());
  uint8_t* const steps = buffer.data();
  Subtract(bytes, reference.data(), numbers, steps);
  BestLoops().group(steps, keys.data(), keys.size(), numbers.width, starts);

  Buffer out(kNumbersSize + bytes.size() + kGroups * numbers.width);
  std::ranges::copy(std::array{numbers.width, numbers.mantissa_bits, numbers.zero_bits}, out.data());
  StoreAt<uint16_t>(out.data() + 3, numbers.top_exponent);
  StringWriter writer(out.data() + kNumbersSize, goal);
  // Reuse the buffer: the deltas in `steps` have been copied to `grouped`.
  const Bytes planes = std::move(buffer).Share();
  for (size_t key = 0; key < kGroups; ++key) {
    const size_t count = counts[key];
    if (count == 0) continue;
    SplitPlanes(starts[key], count, {numbers.width}, steps);
    for (size_t k = 0; k < numbers.width; ++k) writer.Write(planes.Part({k * count, count}));
  }
  const size_t size = writer.end() - out.data();
  return std::move(out).Share().Part({0, size});
}

std::optional<Bytes> DecodeDifference(ByteSpan stored, ByteSpan reference, uint8_t* destination) {
  if (stored.size() < kNumbersSize) return std::nullopt;
  const Numbers numbers{stored[0], stored[1], stored[2], Load<uint16_t>(&stored[3])};
  if (!numbers.is_valid() || reference.size() % numbers.width != 0) return std::nullopt;

  const Buffer keys(reference.size() / numbers.width);
  const std::array<size_t, kGroups> counts = AssignGroups(reference, numbers, keys.data());
  GroupedPlanes groups{numbers.width, keys.size() + kSlack};
  const Buffer planes(groups.stride * numbers.width);
  StringReader reader(stored.subspan(kNumbersSize));
  for (size_t key = 0, start = 0; key < kGroups; start += counts[key++]) {
    groups.next[key] = planes.data() + start;
    for (size_t k = 0; k < numbers.width && counts[key] > 0; ++k) {
      if (!reader.Read(planes.span().subspan(k * groups.stride + start, counts[key]))) return std::nullopt;
    }
  }
  if (!reader.rest().empty()) return std::nullopt;
  Buffer out(reference.size(), destination);
  Restore(groups, keys.span(), reference, numbers, out.data());
  return std::move(out).Share();
}

}  // namespace tensormount::pack
