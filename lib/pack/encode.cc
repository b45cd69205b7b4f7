#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_c_literalCompressionMode.
#include <zstd.h>

#include <cmath>

#include "base/error.h"
#include "base/handle.h"
#include "pack/codec.h"

namespace tensormount::pack {
namespace {

constexpr size_t kSampleRuns = 4;
constexpr size_t kSampleRun = 4 * kKiB;
// A smaller saving than these is not worth decoding for.
constexpr double kWorthwhilePlane = 0.97;
constexpr double kWorthwhileChunk = 0.93;

enum class Effort { kEntropyOnly, kMatches };

// Returns the compressed size, or `into.size()` if it would need all of that or more.
size_t Zstd(ByteSpan bytes, Effort effort, MutableByteSpan into) {
  using Context = Handle<ZSTD_CCtx, ZSTD_freeCCtx>;
  thread_local const Context with_matches(Allocated(ZSTD_createCCtx()));
  // Told to find almost no matches: in weights they are chance, and cost both size and speed.
  thread_local const Context entropy_only = [] {
    Context context(Allocated(ZSTD_createCCtx()));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_strategy, ZSTD_fast);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_hashLog, 6);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    return context;
  }();
  ZSTD_CCtx* context = (effort == Effort::kMatches ? with_matches : entropy_only).get();
  const size_t size = ZSTD_compress2(context, into.data(), into.size(), bytes.data(), bytes.size());
  return ZSTD_isError(size) != 0 ? into.size() : size;
}

// A few runs from across the chunk, each starting on an element.
Bytes SampleOf(const Bytes& bytes) {
  if (bytes.size() <= kSampleRuns * kSampleRun) return bytes;
  Buffer sample(kSampleRuns * kSampleRun);
  for (size_t run = 0; run < kSampleRuns; ++run) {
    const size_t start = (bytes.size() - kSampleRun) / (kSampleRuns - 1) / 8 * 8 * run;
    std::memcpy(sample.data() + run * kSampleRun, bytes.data() + start, kSampleRun);
  }
  return std::move(sample).Share();
}

// The share of their size that an ideal coder of single bytes would need.
double Entropy(ByteSpan bytes) {
  std::array<uint32_t, 256> counts{};
  for (const uint8_t byte : bytes) ++counts[byte];
  double bits = 0;
  for (const uint32_t count : counts) {
    if (count > 0) bits += count * std::log2(static_cast<double>(bytes.size()) / count);
  }
  return bits / 8 / static_cast<double>(bytes.size());
}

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
    const double entropy = estimate.planes[k] = Entropy(planes.span().subspan(k * count, count));
    // Huffman codes are at least a bit long.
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

// One byte if it is constant, and as it is if it will not shrink.
size_t EncodePlane(ByteSpan plane, double entropy, uint8_t* out) {
  if (std::memcmp(plane.data(), plane.data() + 1, plane.size() - 1) == 0) {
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

}  // namespace

Encoded Encode(const Bytes& bytes, const DType* dtype) {
  const auto share = [](const Bytes& part, const Bytes& whole) {
    return static_cast<double>(part.size()) / static_cast<double>(whole.size());
  };
  const Bytes sample = SampleOf(bytes);
  const Estimate by_planes = BestLayout(sample.span(), bytes.size(), dtype);
  // Masks and text repeat themselves, which only matching finds.
  const double by_matches = share(EncodeWhole(sample.span(), Effort::kMatches), sample);

  Encoded best{{}, bytes};
  const auto consider = [&](PlaneLayout layout, const Bytes& stored) {
    if (share(stored, bytes) < kWorthwhileChunk && stored.size() < best.stored.size()) {
      best = {{Codec::Zstd, layout}, stored};
    }
  };
  if (by_planes.overall < kWorthwhileChunk) {
    consider(by_planes.layout, by_planes.layout.width > 1 ? EncodePlanes(bytes, by_planes)
                                                          : EncodeWhole(bytes.span(), Effort::kEntropyOnly));
  }
  // The sample of other data says little about the rest of it.
  if (by_matches < std::min(share(best.stored, bytes), kWorthwhileChunk) || dtype == nullptr) {
    consider({}, EncodeWhole(bytes.span(), Effort::kMatches));
  }
  return best;
}

}  // namespace tensormount::pack
