#include "pack/codec/codec.h"
#include "pack/codec/entropy.h"
#include "pack/codec/fast.h"
#include "pack/codec/narrow.h"
#include "pack/codec/subtract.h"
#include "pack/codec/zstd_frame.h"

namespace tensormount::pack {
namespace {

constexpr size_t kChunkSample = 16 * kKiB;
// A chunk is compressed only if it shrinks below this fraction of its size. Otherwise decoding is not worth the time.
constexpr double kWorthwhileChunk = 0.93;

struct Estimate {
  PlaneLayout layout;
  std::array<double, 8> planes{};
  double overall = 0;
};

Estimate EstimatePlanes(ByteSpan sample, PlaneLayout layout) {
  const size_t count = sample.size() / layout.width;
  const Buffer planes(sample.size());
  SplitPlanes(sample.data(), count, layout, planes.data());
  Estimate estimate{layout};
  for (size_t k = 0; k < layout.width; ++k) {
    const double entropy = Entropy(planes.span().subspan(k * count, count));
    estimate.planes[k] = entropy;
    // Huffman coding spends at least one bit on each byte, so a plane that is not constant counts as at least 1/8.
    estimate.overall += (entropy > kWorthwhilePlane ? 1 : entropy > 0 ? std::max(entropy, 0.125) : 0) / layout.width;
  }
  return estimate;
}

Estimate BestLayout(ByteSpan sample, size_t size, const DType* dtype) {
  const auto width = static_cast<uint8_t>(dtype == nullptr ? 1 : std::max(dtype->word_bytes(), 1U));
  if (width == 1 || size % width != 0) return EstimatePlanes(sample, {});
  const Estimate plain = EstimatePlanes(sample, {width, false});
  const Estimate rotated = EstimatePlanes(sample, {width, true});
  return rotated.overall < plain.overall ? rotated : plain;
}

// Writes one byte for a constant plane, the raw bytes for an incompressible one, and otherwise a zstd frame. Returns
// the size written.
size_t EncodePlane(ByteSpan plane, double entropy, uint8_t* out) {
  if (IsConstant(plane)) {
    *out = plane.front();
    return 1;
  }
  const Effort effort = entropy < 0.125 ? Effort::kMatches : Effort::kEntropyOnly;
  const size_t size = entropy > kWorthwhilePlane ? plane.size() : Zstd(plane, effort, {out, plane.size()});
  if (size == plane.size()) std::copy_n(plane.data(), plane.size(), out);
  return size;
}

Bytes EncodePlanes(const Bytes& bytes, const Estimate& estimate) {
  const size_t width = estimate.layout.width;
  const size_t count = bytes.size() / width;
  const Buffer planes(bytes.size());
  SplitPlanes(bytes.data(), count, estimate.layout, planes.data());
  size_t used = width * sizeof(uint32_t);
  Buffer out(used + bytes.size());
  for (size_t k = 0; k < width; ++k) {
    const size_t size = EncodePlane(planes.span().subspan(k * count, count), estimate.planes[k], out.data() + used);
    StoreAt<uint32_t>(out.data() + k * sizeof(uint32_t), size);
    used += size;
  }
  return std::move(out).Share().Part({0, used});
}

Bytes EncodeWhole(ByteSpan bytes, Effort effort) {
  Buffer out(bytes.size());
  const size_t size = Zstd(bytes, effort, out.span());
  return std::move(out).Share().Part({0, size});
}

// Encodes with Coding::Fast, or returns nullopt if that compresses too poorly. Fast's estimated ratio (compressed size
// over original size) may exceed the best alternative's by at most kAllowance. The alternatives are Huffman coding and
// zstd with LZ matching. `by_matches` is zstd's ratio.
std::optional<Encoded> TryFast(const Bytes& bytes, const DType& dtype, double by_matches) {
  constexpr double kAllowance = 0.0175;
  constexpr double kErrorOfSample = 0.01;
  const Numbers numbers = Numbers::Of(&dtype, bytes.size());
  const FastChoice choice = ChooseFast(bytes, {numbers.width, numbers.mantissa_bits > 0});
  if (choice.share > std::min(choice.huffman_share, by_matches) + kAllowance) return std::nullopt;
  const double most = std::min(choice.share + kErrorOfSample, kWorthwhileChunk) * static_cast<double>(bytes.size());
  const std::optional<Bytes> stored =
      choice.share < kWorthwhileChunk ? EncodeFast(bytes.span(), choice, static_cast<size_t>(most)) : std::nullopt;
  return stored ? std::optional(Encoded{{Coding::Fast, choice.layout}, *stored}) : std::nullopt;
}

}  // namespace

double EstimatedShare(const Bytes& bytes, const DType* dtype) {
  return BestLayout(SampleOf(bytes, kChunkSample).span(), bytes.size(), dtype).overall;
}

Encoded Encode(const Bytes& bytes, const DType* dtype, Goal goal) {
  const auto share = [](const Bytes& part, const Bytes& whole) {
    return static_cast<double>(part.size()) / static_cast<double>(whole.size());
  };
  const Bytes sample = SampleOf(bytes, kChunkSample);
  // Measure LZ matching on the sample. It alone can exploit repeated sequences, such as those in text and mask tensors.
  const double by_matches = share(EncodeWhole(sample.span(), Effort::kMatches), sample);
  if (goal == Goal::kFast && dtype != nullptr) {
    if (std::optional<Encoded> fast = TryFast(bytes, *dtype, by_matches)) return *std::move(fast);
  }

  const Estimate by_planes = BestLayout(sample.span(), bytes.size(), dtype);
  Encoded best{{}, bytes};
  const auto consider = [&](Encoding encoding, const Bytes& stored) {
    if (share(stored, bytes) < kWorthwhileChunk && stored.size() < best.stored.size()) {
      best = {encoding, stored};
    }
  };
  const bool has_noisy_mantissas = by_planes.layout.width == 2 && by_planes.planes[0] > kWorthwhilePlane;
  const std::optional<Bytes> narrow =
      dtype != nullptr && *dtype == dtypes::kBF16 && has_noisy_mantissas ? EncodeNarrow(bytes.span()) : std::nullopt;
  if (narrow) {
    consider({Coding::Narrow}, *narrow);
  } else if (by_planes.overall < kWorthwhileChunk) {
    consider({Coding::Zstd, by_planes.layout}, by_planes.layout.width > 1
                                                   ? EncodePlanes(bytes, by_planes)
                                                   : EncodeWhole(bytes.span(), Effort::kEntropyOnly));
  }
  // Always try LZ matching on non-tensor data. Such data varies too much for a sample to show whether
  // matching will help.
  if (by_matches < std::min(share(best.stored, bytes), kWorthwhileChunk) || dtype == nullptr) {
    consider({Coding::Zstd}, EncodeWhole(bytes.span(), Effort::kMatches));
  }
  return best;
}

}  // namespace tensormount::pack
