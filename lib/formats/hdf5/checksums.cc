#include "formats/hdf5/checksums.h"

namespace tensormount::hdf5 {

uint32_t Lookup3(ByteSpan bytes) {
  constexpr size_t kStep = 12;
  std::array<uint32_t, 3> state{};
  state.fill(0xDEADBEEF + static_cast<uint32_t>(bytes.size()));
  if (bytes.empty()) return state[2];
  // The two loops over `round` are lookup3's mix() and final(). The three words of `state` are lookup3's variables a, b
  // and c, which swap roles from one round to the next.
  for (;; bytes = bytes.subspan(kStep)) {
    std::array<uint32_t, 3> words{};
    std::memcpy(words.data(), bytes.data(), std::min(bytes.size(), kStep));
    for (size_t at = 0; at < 3; ++at) state[at] += words[at];
    if (bytes.size() <= kStep) break;
    for (size_t round = 0; const int bits : {4, 6, 8, 16, 19, 4}) {
      uint32_t& before = state[(round + 2) % 3];
      state[round % 3] = (state[round % 3] - before) ^ std::rotl(before, bits);
      before += state[(round + 1) % 3];
      ++round;
    }
  }
  for (size_t round = 2; const int bits : {14, 11, 25, 16, 4, 14, 24}) {
    const uint32_t before = state[(round + 2) % 3];
    state[round % 3] = (state[round % 3] ^ before) - std::rotl(before, bits);
    ++round;
  }
  return state[2];
}

uint32_t Fletcher32(ByteSpan bytes) {
  constexpr size_t kLongestRun = kMiB;  // The sums cannot overflow within a batch of this size.
  // Reduces modulo 0xFFFF as ones' complement addition does: a non-zero multiple of 0xFFFF gives 0xFFFF, not 0.
  const auto reduce = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xFFFF + 1; };
  uint64_t sum = 0;
  uint64_t sum_of_sums = 0;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kLongestRun);
    const uint8_t* run = bytes.data();
    for (size_t at = 0; at < size; at += 2) {
      sum += run[at] << 8 | (at + 1 < size ? run[at + 1] : 0);
      sum_of_sums += sum;
    }
    sum = reduce(sum);
    sum_of_sums = reduce(sum_of_sums);
    bytes = bytes.subspan(size);
  }
  return sum_of_sums << 16 | sum;
}

}  // namespace tensormount::hdf5
