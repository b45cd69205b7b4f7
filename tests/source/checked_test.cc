#include "source/checked.h"

#include <fcntl.h>

#include "support/support.h"

namespace tensormount {
namespace {

class Checked : public test::WithFolder {
 protected:
  // A small chunk, one of several blocks, and another small one.
  SourcePtr Chunks(const std::string& name, Runtime& runtime) const {
    std::vector<HashedChunk> chunks;
    for (const Extent extent : {Extent{0, 1000}, {1000, 9 * kMiB}, {1000 + 9 * kMiB, 24}}) {
      chunks.push_back({Open(name, runtime), extent, Sha256::Of(AsBytes(bytes_).subspan(extent.offset, extent.size))});
    }
    return CheckSha256(chunks, "the tensor", runtime);
  }

  std::string Flipped(size_t offset) const {
    std::string changed = bytes_;
    changed[offset] ^= 1;
    return changed;
  }

  const std::string bytes_ = test::Noise(9 * kMiB + 1024);
};

TEST_F(Checked, ChunksJoin) {
  Write("shard", bytes_);
  const RuntimePtr runtime = Runtime::Start();
  test::ExpectReadsLike(*Chunks("shard", *runtime), bytes_);
}

TEST_F(Checked, DamageCostsAllOfItsChunkAndNothingElse) {
  Write("shard", Flipped(9 * kMiB));
  const RuntimePtr runtime = Runtime::Start();
  const SourcePtr source = Chunks("shard", *runtime);
  EXPECT_THAT([&] { source->Read({999, 2}); }, test::Fails(kCorrupt, "shard: chunk 1 of the tensor (bytes 1000 to"));
  EXPECT_EQ(source->Read({0, 1000}).text(), bytes_.substr(0, 1000));
  EXPECT_EQ(source->Read({9 * kMiB + 1000, 24}).text(), bytes_.substr(9 * kMiB + 1000));
  const uint64_t before = runtime->counters.source_bytes_read;
  EXPECT_THAT([&] { source->Read({1000, 1}); }, test::Fails(kCorrupt));
  EXPECT_EQ(runtime->counters.source_bytes_read, before);
}

TEST_F(Checked, ALargeChunkIsCheckedAgainWhenReadAgain) {
  const File file(Write("shard", bytes_), O_RDWR);
  const std::array<timespec, 2> times = {file.Status().st_atim, file.Status().st_mtim};
  const RuntimePtr runtime = Runtime::Start();
  const SourcePtr source = Chunks("shard", *runtime);
  source->Read({1000, 1});
  file.WriteAt(6 * kMiB, AsBytes("\xff"));
  futimens(file.descriptor(), times.data());
  fchmod(file.descriptor(), 0400);  // It explains the new ctime, so that only the hash can tell.
  EXPECT_THAT([&] { source->Read({6 * kMiB, 1}); }, test::Fails(kCorrupt));
}

TEST_F(Checked, FilesWithTheSameChunksShareCacheEntries) {
  Write("first", bytes_);
  Write("second", bytes_);
  for (const std::string name : {"first", "second"}) {
    const RuntimePtr runtime = Runtime::Start(Cached());
    test::ExpectReadsLike(*Chunks(name, *runtime), bytes_);
    EXPECT_EQ(runtime->counters.blocks_decoded, name == "first" ? 5 : 0);
  }
}

TEST_F(Checked, APassedCrcIsRemembered) {
  Write("good", bytes_);
  for (const uint64_t expected_read : {bytes_.size() + 64 * kKiB, 64 * kKiB}) {
    const RuntimePtr runtime = Runtime::Start(Cached());
    CheckCrc32(Open("good", *runtime), Crc32(AsBytes(bytes_)), "it", *runtime)->Read({0, 10});
    EXPECT_EQ(runtime->counters.source_bytes_read, expected_read);
  }
  Write("good", Flipped(kMiB));
  const RuntimePtr runtime = Runtime::Start(Cached());
  const SourcePtr source = CheckCrc32(Open("good", *runtime), Crc32(AsBytes(bytes_)), "it", *runtime);
  EXPECT_THAT([&] { source->Read({0, 10}); }, test::Fails(kCorrupt, "it fails its CRC-32 check"));
}

}  // namespace
}  // namespace tensormount
