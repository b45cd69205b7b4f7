#include "base/sha256_pair.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#include <cmath>
#include <vector>
#endif

namespace tensormount {

#ifdef __x86_64__
namespace {

constexpr size_t kShaBlock = 64;

// Computes SHA-256's constants, which are the first 32 fractional bits of the square or cube roots of the first primes.
template <size_t kCount>
std::array<uint32_t, kCount> FractionsOfRoots(long double (*root)(long double)) {
  std::vector<int> primes;
  for (int number = 2; primes.size() < kCount; ++number) {
    if (std::ranges::none_of(primes, [&](int prime) { return number % prime == 0; })) primes.push_back(number);
  }
  std::array<uint32_t, kCount> fractions{};
  std::ranges::transform(primes, fractions.begin(),
                         [&](int prime) { return static_cast<uint64_t>(root(prime) * 0x1p32L); });
  return fractions;
}

// One hash in progress. `state` holds SHA-256's eight working variables, A to H, in the order that the CPU's SHA
// instructions need: F E B A, then H G D C.
struct ShaLane {
  static constexpr std::array<size_t, 8> kOrder = {5, 4, 1, 0, 7, 6, 3, 2};

  std::array<uint32_t, 8> state;
  const uint8_t* next;
};

__m128i LoadVector(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

template <size_t kLanes>
__attribute__((target("sha,ssse3"))) void HashBlocks(ShaLane* lanes, size_t count) {
  static const auto kRoundConstants = FractionsOfRoots<64>(cbrtl);
  const __m128i big_endian = _mm_set_epi64x(0x0C0D0E0F08090A0B, 0x0405060700010203);
  for (; count > 0; --count) {
    __m128i abef[kLanes], cdgh[kLanes], words[kLanes][4];
#pragma GCC unroll 16
    for (size_t step = 0; step < 16; ++step) {
#pragma GCC unroll 2
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (step == 0) abef[lane] = LoadVector(lanes[lane].state.data());
        if (step == 0) cdgh[lane] = LoadVector(&lanes[lane].state[4]);
        __m128i* last = words[lane];  // The last 16 words of the message schedule, in four vectors.
        __m128i& now = last[step % 4];
        if (step < 4) {
          now = _mm_shuffle_epi8(LoadVector(lanes[lane].next + 16 * step), big_endian);
        } else {
          now = _mm_sha256msg1_epu32(now, last[(step + 1) % 4]);
          now = _mm_add_epi32(now, _mm_alignr_epi8(last[(step + 3) % 4], last[(step + 2) % 4], 4));
          now = _mm_sha256msg2_epu32(now, last[(step + 3) % 4]);
        }
        const __m128i input = _mm_add_epi32(now, LoadVector(&kRoundConstants[4 * step]));
        cdgh[lane] = _mm_sha256rnds2_epu32(cdgh[lane], abef[lane], input);
        abef[lane] = _mm_sha256rnds2_epu32(abef[lane], cdgh[lane], _mm_shuffle_epi32(input, 0x0E));
      }
    }
#pragma GCC unroll 2
    for (size_t lane = 0; lane < kLanes; ++lane) {
      auto* state = reinterpret_cast<__m128i*>(lanes[lane].state.data());
      _mm_storeu_si128(state, _mm_add_epi32(abef[lane], LoadVector(state)));
      _mm_storeu_si128(state + 1, _mm_add_epi32(cdgh[lane], LoadVector(state + 1)));
      lanes[lane].next += kShaBlock;
    }
  }
}

ShaLane StartLane(ByteSpan bytes) {
  static const auto kFirstState = FractionsOfRoots<8>(sqrtl);
  ShaLane lane{{}, bytes.data()};
  for (size_t i = 0; i < lane.state.size(); ++i) lane.state[i] = kFirstState[ShaLane::kOrder[i]];
  return lane;
}

// Hashes the rest of `bytes`, and the padding.
Digest FinishLane(ShaLane lane, ByteSpan bytes) {
  HashBlocks<1>(&lane, (bytes.data() + bytes.size() - lane.next) / kShaBlock);
  const size_t left = bytes.size() % kShaBlock;
  const size_t padded = RoundUp(left + 1 + sizeof(uint64_t), kShaBlock);
  std::array<uint8_t, 2 * kShaBlock> tail{};
  std::copy_n(lane.next, left, tail.data());
  tail[left] = 0x80;
  StoreAt<uint64_t>(&tail[padded - sizeof(uint64_t)], __builtin_bswap64(8 * bytes.size()));
  lane.next = tail.data();
  HashBlocks<1>(&lane, padded / kShaBlock);
  Digest digest{};
  for (size_t i = 0; i < lane.state.size(); ++i)
    StoreAt<uint32_t>(&digest[4 * ShaLane::kOrder[i]], __builtin_bswap32(lane.state[i]));
  return digest;
}

}  // namespace

bool CanHashTwoAtOnce() {
  static const bool kHasShaExtensions = [] {
    unsigned unused = 0, features = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 && (features & bit_SHA) != 0;
  }();
  return kHasShaExtensions;
}
#else
bool CanHashTwoAtOnce() { return false; }
#endif

std::array<Digest, 2> Sha256OfBoth(ByteSpan first, ByteSpan second) {
#ifdef __x86_64__
  if (CanHashTwoAtOnce()) {
    std::array<ShaLane, 2> lanes = {StartLane(first), StartLane(second)};
    HashBlocks<2>(lanes.data(), std::min(first.size(), second.size()) / kShaBlock);
    return {FinishLane(lanes[0], first), FinishLane(lanes[1], second)};
  }
#endif
  return {Sha256::Of(first), Sha256::Of(second)};
}

}  // namespace tensormount
