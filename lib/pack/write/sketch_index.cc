#include "pack/write/sketch_index.h"

#include <cmath>

namespace tensormount::pack {
namespace {

using Sample = decltype(Sketch::sample);

// A lookup compares only this many of the newest entries in each hash bucket. Tensors are hashed by their sign bits. A
// bucket therefore overflows only with nearly identical tensors, or with tensors whose signs do not vary.
constexpr size_t kMaxPerBucket = 128;

// Returns the locality-sensitive hash buckets for a tensor's sample. The sign bits of every eight elements select one
// bucket. Training seldom flips a sign, so related tensors almost always share a bucket. One extra bucket holds all
// tensors of the same type and shape.
//
// Each chain depth (see manifest.h) has separate buckets, because a lookup reads only a bucket's newest entries. In a
// long training run, the many tensors with deep chains would otherwise hide the few with shallow chains.
std::vector<uint64_t> BucketsOf(const Sketch& sketch, Numbers numbers, int depth) {
  const auto bucket = [&](uint64_t run, uint64_t signs) {
    const std::array<uint64_t, 5> parts = {sketch.kind, sketch.extent.size, static_cast<uint64_t>(depth), run, signs};
    return FastHash({reinterpret_cast<const uint8_t*>(parts.data()), sizeof parts});
  };
  std::vector<uint64_t> buckets = {bucket(0, 0)};
  for (size_t run = 0; run < std::min<size_t>(sketch.sample.size() / numbers.width / 8, 8); ++run) {
    uint64_t signs = 0;
    for (size_t i = 1; i <= 8; ++i) signs = signs << 1 | sketch.sample[(run * 8 + i) * numbers.width - 1] >> 7;
    buckets.push_back(bucket(run + 1, signs));
  }
  return buckets;
}

double BitsBetween(const Sample& a, const Sample& b, Numbers numbers) {
  Sample steps;
  Subtract(a, b.data(), numbers, steps.data());
  size_t bits = 0;
  ForWidth(numbers.width, [&]<typename T>() {
    for (size_t at = 0; at < steps.size(); at += sizeof(T)) bits += std::bit_width(Load<T>(&steps[at]));
  });
  return static_cast<double>(bits * numbers.width) / static_cast<double>(steps.size());
}

}  // namespace

Extent WindowOf(Extent unit) {
  const uint64_t size = std::min(unit.size, 64 * kKiB);
  return {unit.offset + (unit.size - size) / 16 * 8, size};
}

Sketch SketchOf(const Region& unit, const Source& file, const ReadOptions& options) {
  const Bytes window = file.Read(WindowOf(unit.extent), options);
  const size_t width = NumbersOf(unit).width;
  Sketch sketch{unit.extent, unit.kind};
  for (size_t i = 0; i < sketch.sample.size() / width; ++i) {
    std::copy_n(window.data() + i * 10007 % (window.size() / width) * width, width, &sketch.sample[i * width]);
  }
  return sketch;
}

// The penalty keeps delta chains shallow. Without it, each checkpoint of a long training run would choose the previous
// one as its base, and the chain would soon reach the depth limit. All later checkpoints would then have to use early
// bases, which they resemble less and less.
double WithDepthPenalty(double size, int depth) {
  constexpr double kPenaltyPerChainStep = 1.2;
  const int steps = depth > kDepthOfPrediction ? depth - kDepthOfPrediction + 1 : depth;
  return size * std::pow(kPenaltyPerChainStep, steps);
}

void SketchIndex::Add(const DeltaBase& delta_base, Numbers numbers) {
  for (const uint64_t bucket : BucketsOf(*delta_base.sketch, numbers, delta_base.depth))
    buckets_[bucket].push_back(all_.size());
  all_.push_back(delta_base);
}

std::vector<SketchMatch> SketchIndex::Find(const Sketch& sketch, Numbers numbers) const {
  std::vector<uint32_t> near;
  for (int depth = 1; depth <= kMaxChainDepth; ++depth) {
    for (const uint64_t key : BucketsOf(sketch, numbers, depth)) {
      const auto bucket = buckets_.find(key);
      if (bucket == buckets_.end()) continue;
      const std::vector<uint32_t>& entries = bucket->second;
      std::ranges::copy(std::span(entries).last(std::min(entries.size(), kMaxPerBucket)), std::back_inserter(near));
    }
  }
  std::ranges::sort(near);
  near.erase(std::unique(near.begin(), near.end()), near.end());

  // Estimate how far away an unrelated tensor would be. A rotated copy of the sample serves as that tensor: it has the
  // same distribution of values, but its elements do not line up.
  Sample shuffled = sketch.sample;
  double by_chance = 0;
  for (int turn = 0; turn < 4; ++turn) {
    std::rotate(shuffled.begin(), shuffled.begin() + numbers.width, shuffled.end());
    by_chance += BitsBetween(sketch.sample, shuffled, numbers) / 4;
  }
  const double most = by_chance - std::min(2.5, by_chance / 3);
  std::vector<SketchMatch> found;
  for (const uint32_t index : near) {
    const Sketch& other = *all_[index].sketch;
    if (other.kind != sketch.kind || other.extent.size != sketch.extent.size) continue;
    const double bits = BitsBetween(sketch.sample, other.sample, numbers);
    if (bits <= most) found.push_back({all_[index], bits});
  }
  return found;
}

}  // namespace tensormount::pack
