#include "pack/write/landmarks.h"

#include <cmath>
#include <numeric>

namespace tensormount::pack {
namespace {

using LandmarkValues = std::array<float, Landmark::kValues>;

// Returns the values with zero mean and unit Euclidean norm, or all zeros if they are constant.
LandmarkValues Normalised(const Landmark& landmark) {
  std::array<double, Landmark::kValues> wide;
  std::ranges::transform(landmark.values, wide.begin(), [](uint16_t bits) {
    const auto value = std::bit_cast<float>(uint32_t{bits} << 16);
    return std::isfinite(value) ? value : 0;
  });
  const double mean = std::accumulate(wide.begin(), wide.end(), 0.0) / Landmark::kValues;
  for (double& value : wide) value -= mean;
  const double length = std::sqrt(std::inner_product(wide.begin(), wide.end(), wide.begin(), 0.0));
  const double factor = length > 0 ? 1 / length : 0;
  LandmarkValues values;
  std::ranges::transform(wide, values.begin(), [&](double value) { return static_cast<float>(value * factor); });
  return values;
}

// Returns the signs of 64 random projections of `values`, computed with the Walsh-Hadamard transform. Rounding or
// quantising the values changes few of these signs.
uint64_t SignsOfProjections(LandmarkValues values, uint64_t flips) {
  for (size_t i = 0; i < values.size(); ++i) values[i] *= (flips >> i & 1) != 0 ? -1 : 1;
  for (size_t half = 1; half < values.size(); half *= 2) {
    for (size_t start = 0; start < values.size(); start += 2 * half) {
      for (size_t i = start; i < start + half; ++i) {
        const float other = values[i + half];
        values[i + half] = values[i] - other;
        values[i] += other;
      }
    }
  }
  uint64_t signs = 0;
  for (const float value : values) signs = signs << 1 | (value < 0 ? 1 : 0);
  return signs;
}

// Returns the locality-sensitive hash buckets for `landmark`. The values are projected onto random directions, and the
// signs of every 12 projections form one bucket number. Similar values give mostly the same signs, so they very likely
// share a bucket.
std::vector<uint64_t> BucketsOf(const Landmark& landmark) {
  constexpr std::array<uint64_t, 3> kFlips = {0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9};
  constexpr int kRun = 12;
  const LandmarkValues values = Normalised(landmark);
  std::vector<uint64_t> buckets;
  for (const uint64_t flips : kFlips) {
    const uint64_t signs = SignsOfProjections(values, flips);
    for (int shift = 0; shift + kRun <= 64; shift += kRun)
      buckets.push_back(buckets.size() << kRun | (signs >> shift & ((1 << kRun) - 1)));
  }
  return buckets;
}

}  // namespace

std::vector<Landmark> LandmarksOf(const Region& unit, const Source& file, const ReadOptions& options) {
  constexpr uint64_t kLargeMatrix = 64 * kKiB;  // In elements.
  const std::optional<ElementType> type =
      IsMatchable(unit) && !unit.is_mixed ? ElementTypeOf(*unit.dtype) : std::nullopt;
  if (!type) return {};
  const uint64_t step = unit.matrix >= kLargeMatrix ? TraitsOf(*type).BytesFor(unit.matrix) : unit.extent.size;
  std::vector<Landmark> landmarks;
  for (uint64_t offset = unit.extent.offset; offset < unit.extent.end(); offset += step) {
    const Landmark tensor{.extent = unit.extent.Overlap({offset, step}), .row = unit.row, .type = *type};
    if (const std::optional<Landmark> found = NextLandmark(tensor, 0, file, options)) landmarks.push_back(*found);
  }
  return landmarks;
}

std::optional<Landmark> NextLandmark(Landmark tensor, uint64_t from, const Source& file, const ReadOptions& options) {
  // Give up after skipping this many constant elements. Constant runs occur, for example, in the embedding of a
  // padding token.
  constexpr uint64_t kLongestBlank = 64 * kKiB;
  for (const uint64_t count : {uint64_t{Landmark::kValues}, kLongestBlank}) {
    const std::vector<float> values = ValuesOf(tensor, from, count, file, options);
    for (size_t at = 0; at + Landmark::kValues <= values.size(); at += Landmark::kValues) {
      const bool is_blank =
          std::ranges::count(std::span(values).subspan(at, Landmark::kValues), values[at]) == Landmark::kValues;
      if (!is_blank) return LandmarkAt(tensor, from + at, &values[at]);
    }
  }
  return std::nullopt;
}

Landmark LandmarkAt(Landmark tensor, uint64_t position, const float* values) {
  constexpr uint32_t kBeyondF16 = (1 << 13) - 1;
  constexpr uint32_t kBeyondBF16 = (1 << 16) - 1;
  uint32_t digits = 0;
  for (size_t i = 0; i < Landmark::kValues; ++i) {
    tensor.values[i] = std::isfinite(values[i]) ? ToBFloat16(values[i]) : 0;
    digits |= std::bit_cast<uint32_t>(values[i]);
  }
  tensor.position = position;
  const bool is_widened = (tensor.type == ElementType::F32 && (digits & kBeyondF16) == 0) ||
                          (tensor.type == ElementType::F16 && (digits & kBeyondBF16) == 0);
  tensor.is_widened = is_widened ? 1 : 0;
  return tensor;
}

std::vector<float> ValuesOf(const Landmark& tensor, uint64_t first, uint64_t count, const Source& file,
                            const ReadOptions& options) {
  const ElementTraits& traits = TraitsOf(tensor.type);
  std::vector<float> values(Extent{first, count}.Overlap({0, ElementsOf(tensor)}).size);
  if (values.empty()) return values;
  const uint64_t skipped = first % traits.block_elements;
  const Extent blocks{tensor.extent.offset + traits.BytesFor(first),
                      traits.BytesFor(RoundUp(skipped + values.size(), traits.block_elements))};
  WidenElements(tensor.type, file.Read(blocks, options).data(), skipped, values);
  return values;
}

// An upcast tensor, such as BF16 weights saved as F32, counts as slightly less precise than BF16. The writer then
// predicts the upcast copy from the original, and not the reverse.
int BitsOf(const Landmark& tensor) {
  return tensor.is_widened != 0 ? TraitsOf(ElementType::BF16).bits - 1 : TraitsOf(tensor.type).bits;
}

double DistanceBetween(const Landmark& a, const Landmark& b) {
  if (a.values == b.values) return 0;
  const LandmarkValues first = Normalised(a);
  const LandmarkValues second = Normalised(b);
  return std::max(0.0, 1 - std::inner_product(first.begin(), first.end(), second.begin(), 0.0));
}

void LandmarkIndex::Add(const Landmark& landmark, uint32_t place, uint32_t number) {
  for (const uint64_t key : BucketsOf(landmark)) {
    std::vector<Entry>& bucket = buckets_[key];
    bucket.insert(std::ranges::upper_bound(bucket, place, {}, &Entry::place), {place, number});
  }
}

std::vector<uint32_t> LandmarkIndex::Find(const Landmark& landmark, uint32_t place) const {
  constexpr ptrdiff_t kMaxOnEachSide = 48;
  if (buckets_.empty()) return {};
  std::vector<uint32_t> numbers;
  for (const uint64_t key : BucketsOf(landmark)) {
    const auto found = buckets_.find(key);
    if (found == buckets_.end()) continue;
    const std::vector<Entry>& bucket = found->second;
    const ptrdiff_t middle = std::ranges::lower_bound(bucket, place, {}, &Entry::place) - bucket.begin();
    const ptrdiff_t end = std::min(middle + kMaxOnEachSide, std::ssize(bucket));
    for (ptrdiff_t at = std::max<ptrdiff_t>(middle - kMaxOnEachSide, 0); at < end; ++at)
      numbers.push_back(bucket[at].number);
  }
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

}  // namespace tensormount::pack
