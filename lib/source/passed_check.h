#pragma once

// Remembers that a checksum over a large range has passed.

#include <vector>

#include "base/once.h"
#include "cache/block_cache.h"
#include "source/source.h"

namespace tensormount {

// The XXH3 hash of one block of a large range. It is recorded during the pass that verifies the whole range's checksum.
// Later reads of the block are checked against this hash.
struct Fingerprint {
  static Fingerprint Of(ByteSpan block) { return {FastHash(block)}; }
  bool Matches(ByteSpan block) const { return FastHash(block) == hash; }

  uint64_t hash;
};

// Remembers that some data has passed its checksum, when the data is too large to hold in memory. A mere "passed" flag
// would miss later damage, so this class keeps a `Mark` for each block. A `Mark` holds the block's hash, and any other
// facts that the check found about the block.
template <typename Mark>
class PassedCheck {
  static_assert(std::is_base_of_v<Fingerprint, Mark> && std::is_trivially_copyable_v<Mark>);

 public:
  // Returns every block's `Mark`, from memory or the disk cache if possible. Otherwise calls `run()`, which must
  // compute the marks, and throw if the checksum fails.
  // `key()` must return the cache key for the marks, or nullopt if they are not worth caching. The key must change
  // whenever the marks would.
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

  // Calls `run`. If `options.is_salvage` is set, rethrows any damage as kCorrupt, because `marks_` remembers only that
  // kind of error. Later reads then fail at once. Without this, each read would rerun the check and hit the same bad
  // sector.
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
