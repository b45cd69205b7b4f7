#pragma once

// Remembers that a checksum over a large range has passed.

#include <vector>

#include "base/once.h"
#include "cache/block_cache.h"
#include "source/source.h"

namespace tensormount {

// A fast hash of one block, taken while a check over the whole ran. Whatever is served later must match it.
struct Fingerprint {
  static Fingerprint Of(ByteSpan block) { return {FastHash(block)}; }
  bool Matches(ByteSpan block) const { return FastHash(block) == hash; }

  uint64_t hash;
};

// Remembers that data too large to hold in memory has passed a check. A plain "passed" flag would let later damage
// through, so it keeps a `Mark` for each block: the block's Fingerprint, and anything else that the check learned.
template <typename Mark>
class PassedCheck {
  static_assert(std::is_base_of_v<Fingerprint, Mark> && std::is_trivially_copyable_v<Mark>);

 public:
  // Returns the marks from memory or the cache, or else computes them with `run`, which throws if the check fails.
  // `key` returns a cache key that covers everything the marks depend on, or nullopt if they are not worth caching.
  const std::vector<Mark>& Marks(BlockCache& cache, const ReadOptions& options, const auto& key,
                                 const auto& run) const {
    return marks_.Get([&] {
      const std::optional<Key> place = options.bypass_cache ? std::nullopt : std::optional<Key>(key());
      if (const std::optional<Bytes> note = place ? cache.GetNote(*place) : std::nullopt) return Parse(*note);
      std::vector<Mark> marks = RunOnce(options, run);
      if (place) cache.PutNote(*place, CopyOf({reinterpret_cast<const uint8_t*>(marks.data()), SizeOf(marks)}));
      return marks;
    });
  }

 private:
  static size_t SizeOf(const std::vector<Mark>& marks) { return marks.size() * sizeof(Mark); }

  static std::vector<Mark> Parse(const Bytes& note) {
    std::vector<Mark> marks(note.size() / sizeof(Mark));
    std::copy_n(note.data(), SizeOf(marks), reinterpret_cast<uint8_t*>(marks.data()));
    return marks;
  }

  // When salvaging, any damage becomes kCorrupt, which Once remembers. Otherwise every read would run the check up to
  // the same bad sector again.
  static std::vector<Mark> RunOnce(const ReadOptions& options, const auto& run) try {
    return run();
  } catch (const Error& failure) {
    failure.RethrowUnless(kDamage);
    if (options.is_salvage) throw failure.WithKind(kCorrupt);
    throw;
  }

  Once<std::vector<Mark>> marks_;
};

}  // namespace tensormount
