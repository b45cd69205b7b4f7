// Every kind of source, on top of every other.
#include "model/layout.h"
#include "source/checked.h"
#include "source/compose.h"
#include "source/decompress.h"
#include "support/property.h"
#include "support/support.h"

namespace tensormount {
namespace {

size_t UpTo(size_t most) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, most + 1)); }

// Each layer stores `bytes` in some other form, in a stack of its own, and undoes that.
class Stacker {
 public:
  explicit Stacker(Runtime& runtime) : runtime_(runtime) {}

  SourcePtr Holding(const std::string& bytes, int depth) {
    if (depth == 0 || bytes.empty()) return Literal(bytes);
    constexpr std::array kLayers = {&Stacker::Sliced, &Stacker::Joined,     &Stacker::Gzipped,
                                    &Stacker::Zipped, &Stacker::InFrames,   &Stacker::WithCrc,
                                    &Stacker::Hashed, &Stacker::Transposed, &Stacker::ByteSwapped};
    return (this->*kLayers.at(UpTo(kLayers.size() - 1)))(bytes, depth - 1);
  }

 private:
  SourcePtr Sliced(const std::string& bytes, int depth) {
    const std::string before = test::Noise(UpTo(5000));
    return Slice(Holding(before + bytes + "after", depth), {before.size(), bytes.size()});
  }

  SourcePtr Joined(const std::string& bytes, int depth) {
    const size_t cut = UpTo(bytes.size());
    return Concat({Holding(bytes.substr(0, cut), depth), Zeros(0), Holding(bytes.substr(cut), depth)});
  }

  SourcePtr Gzipped(const std::string& bytes, int depth) {
    return Decompress({Holding(test::Deflated(bytes, 31), depth), Codec::kGzip, "gzip"}, runtime_);
  }

  SourcePtr Zipped(const std::string& bytes, int depth) {
    return Inflate(Holding(test::Deflated(bytes, -15), depth), bytes.size(), Crc32(AsBytes(bytes)), "member", runtime_);
  }

  SourcePtr InFrames(const std::string& bytes, int depth) {
    return Decompress({Holding(test::ZstdFrames(bytes, 1000 + UpTo(bytes.size())), depth), Codec::kZstd, "zstd"},
                      runtime_);
  }

  SourcePtr WithCrc(const std::string& bytes, int depth) {
    return CheckCrc32(Holding(bytes, depth), Crc32(AsBytes(bytes)), "member", runtime_);
  }

  SourcePtr Hashed(const std::string& bytes, int depth) {
    const SourcePtr file = Holding(bytes, depth);
    std::vector<HashedChunk> chunks;
    for (uint64_t offset = 0; offset < bytes.size(); offset = chunks.back().extent.end()) {
      const Extent extent{offset, 1 + UpTo(bytes.size() - offset - 1)};
      chunks.push_back({file, extent, Sha256::Of(AsBytes(bytes).subspan(offset, extent.size))});
    }
    return CheckSha256(chunks, "tensor", runtime_);
  }

  SourcePtr Transposed(const std::string& bytes, int depth) {
    const size_t columns = 1 + UpTo(300);
    const size_t rows = DivideUp(bytes.size(), columns);
    std::string stored(rows * columns, '\0');
    for (size_t at = 0; at < bytes.size(); ++at) stored[at % columns * rows + at / columns] = bytes[at];
    return Slice(Gather(Holding(stored, depth), 1, {rows, columns}, {1, rows}, runtime_), {0, bytes.size()});
  }

  SourcePtr ByteSwapped(const std::string& bytes, int depth) {
    std::string stored(RoundUp(bytes.size(), 4), '\0');
    for (size_t at = 0; at < bytes.size(); ++at) stored[at ^ 3] = bytes[at];
    return Slice(FromBigEndian(Holding(stored, depth), dtypes::kF32), {0, bytes.size()});
  }

  Runtime& runtime_;
};

class Stacks : public test::WithFolder {};

TEST_F(Stacks, ReadLikeAPlainArrayThroughMemoryAndLmdb) {
  RuntimeOptions options = Cached(8 * kMiB);
  options.cache.memory_bytes = 128 * kKiB;  // So that blocks come back from LMDB, or are made again.
  const RuntimePtr runtime = Runtime::Start(options);
  test::ExpectProperty([&] {
    const std::string bytes = test::Noise(UpTo(size_t{1} << UpTo(19)), UpTo(1000));
    const SourcePtr source = Stacker(*runtime).Holding(bytes, 4);
    RC_ASSERT(source->size() == bytes.size());
    for (int read = 0; read < 8; ++read) {
      const size_t offset = UpTo(bytes.size());
      const size_t size = UpTo(bytes.size() - offset);
      const bool is_right = source->Read({offset, size}).text() == bytes.substr(offset, size);
      RC_ASSERT(is_right);
      runtime->cache.Flush();
    }
  });
  EXPECT_GT(runtime->counters.cache_hits, 0);
}

}  // namespace
}  // namespace tensormount
