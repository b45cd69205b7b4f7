#pragma once

// Remembers that a checksum over a large range has passed.

#include <vector>

#include "base/once.h"
#include "cache/block_cache.h"
#include "source/source.h"

namespace tensormount {

// The XXH3 hash of one block, taken while the checksum of the whole data was being verified. Later reads of the block
// must match it.
struct Fingerprint {
  static Fingerprint Of(ByteSpan block) { return {FastHash(block)}; }
  bool Matches(ByteSpan block) const { return FastHash(block) == hash; }

  uint64_t hash;
};

// Remembers that data too large to hold in memory has passed its checksum. A mere "passed" flag would miss damage that
// happens afterwards. So this class keeps a `Mark` for each block, which holds the block's hash and anything else that
// was learned while checking.
template <typename Mark>
class PassedCheck {
  static_assert(std::is_base_of_v<Fingerprint, Mark> && std::is_trivially_copyable_v<Mark>);

 public:
  // Returns the `Mark` of every block, from memory or the disk cache if possible. Failing that, it calls `run`, which
  // computes them and throws if the checksum fails.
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

  // Calls `run`. If the caller is recovering what it can from damaged data, every kind of damage is rethrown as
  // kCorrupt, the only kind of error that `marks_` remembers. This stops each later read from running the check again,
  // up to the same bad sector.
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
