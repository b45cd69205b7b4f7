#include "cache/block_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "support/support.h"

namespace tensormount {
namespace {

class Cache : public test::WithFolder {
 protected:
  static constexpr Extent kFirstByte{0, 1};

  static std::string Content(int number) { return test::Noise(300 * kKiB + number, number); }

  // Asks for blocks first to last - 1, and returns how many had to be decoded.
  static uint64_t Read(Runtime& runtime, int first, int last, Extent part = {0, kMaxSize}) {
    const uint64_t before = runtime.counters.blocks_decoded;
    for (int number = first; number < last; ++number) {
      const std::string content = Content(number);
      const Extent within = part.Overlap({0, content.size()});
      const Bytes bytes =
          runtime.cache.Get(MakeKey("test", number), within, CachePolicy::kIfRoom, {}, [&] { return Bytes(content); });
      EXPECT_TRUE(bytes.text() == content.substr(within.offset, within.size)) << "block " << number;
    }
    return runtime.counters.blocks_decoded - before;
  }

  uint64_t ReadAnew(int first, int last, uint64_t disk_bytes = kGiB) const {
    const RuntimePtr runtime = Runtime::Start(Cached(disk_bytes));
    const uint64_t decoded = Read(*runtime, first, last);
    runtime->cache.Flush();
    EXPECT_LE(runtime->counters.cache_bytes, disk_bytes);
    return decoded;
  }

  Path DataFile() const { return folder() / "cache/blocks-v2.mdb"; }
};

TEST_F(Cache, OutlivesItsProcessAndIsPrivate) {
  EXPECT_EQ(ReadAnew(0, 20), 20);
  EXPECT_EQ(ReadAnew(0, 20), 0);
  EXPECT_EQ(File(DataFile(), O_RDONLY).Status().st_mode & 0777, 0600);
}

TEST_F(Cache, ReadsBackAnyPartOfABlock) {
  ReadAnew(0, 2);
  const RuntimePtr runtime = Runtime::Start(Cached());
  std::mt19937_64 random(3);
  for (int round = 0; round < 100; ++round) {
    EXPECT_EQ(Read(*runtime, 0, 2, {random() % (300 * kKiB), 1 + random() % (uint64_t{1} << round % 20)}), 0);
  }
  EXPECT_EQ(runtime->counters.cache_hits, 2);
}

TEST_F(Cache, ManyReadersShareOneDecode) {
  const RuntimePtr runtime = Runtime::Start();
  ParallelFor(16, 16, [&](size_t) { Read(*runtime, 0, 30, kFirstByte); });
  EXPECT_EQ(runtime->counters.blocks_decoded, 30);
}

TEST_F(Cache, MemoryIsBounded) {
  const RuntimePtr runtime = Runtime::Start({.cache = {.memory_bytes = 2 * kMiB}});
  Read(*runtime, 0, 20, kFirstByte);
  EXPECT_EQ(Read(*runtime, 16, 20), 0);
  EXPECT_EQ(Read(*runtime, 0, 10), 10);
}

TEST_F(Cache, AStreamDoesNotPushOutBlocksThatAreStillWanted) {
  const RuntimePtr runtime = Runtime::Start({.cache = {.memory_bytes = 16 * kMiB}});
  Read(*runtime, 0, 10, kFirstByte);
  Read(*runtime, 10, 200);
  EXPECT_EQ(Read(*runtime, 0, 10), 0);
}

TEST_F(Cache, ScansLargerThanItStillHit) {
  constexpr uint64_t kRoomForFifty = 16 * kMiB;
  ReadAnew(0, 200, kRoomForFifty);
  for (int pass = 0; pass < 3; ++pass) EXPECT_LT(ReadAnew(0, 200, kRoomForFifty), 180);
}

TEST_F(Cache, ANewModelReplacesAnOldOne) {
  ReadAnew(0, 60, 16 * kMiB);
  ReadAnew(100, 120, 16 * kMiB);
  EXPECT_LE(ReadAnew(100, 120, 16 * kMiB), 1);
}

TEST_F(Cache, ShrinksToASmallerBudget) {
  ReadAnew(0, 100);
  EXPECT_EQ(ReadAnew(100, 101, 4 * kMiB), 1);
}

TEST_F(Cache, NotesOutliveBlocks) {
  {
    const RuntimePtr runtime = Runtime::Start(Cached(8 * kMiB));
    runtime->cache.PutNote(MakeKey("note"), Bytes("kept"));
  }
  ReadAnew(0, 100, 8 * kMiB);
  EXPECT_EQ(Runtime::Start(Cached(8 * kMiB))->cache.GetNote(MakeKey("note")).value().text(), "kept");
}

TEST_F(Cache, OverwrittenPagesNeverChangeAByte) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 60; ++round) {
    ReadAnew(0, 8);
    const File file(DataFile(), O_RDWR);
    const uint64_t pages = file.Status().st_size / 4096;
    // The tree's own pages are few, and mostly at the ends.
    const uint64_t page = round % 3 == 0 ? random() % pages : round % 3 == 1 ? random() % 8 : pages - 1 - random() % 8;
    file.WriteAt(page * 4096, AsBytes(test::Noise(4096, round)));
    ReadAnew(0, 10);
  }
  ReadAnew(0, 10);
  EXPECT_EQ(ReadAnew(0, 10), 0);
}

TEST_F(Cache, SurvivesBeingCutWhileOpen) {
  ReadAnew(0, 20);
  {
    const RuntimePtr runtime = Runtime::Start(Cached());
    EXPECT_EQ(Read(*runtime, 0, 5), 0);
    ASSERT_EQ(truncate(DataFile().c_str(), 4096), 0);
    EXPECT_EQ(Read(*runtime, 5, 20), 15);
  }
  EXPECT_EQ(ReadAnew(0, 20), 20);
  EXPECT_EQ(ReadAnew(0, 20), 0);
}

TEST_F(Cache, IsDiscardedIfItWasOpenWhenTheMachineWentDown) {
  ReadAnew(0, 5);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder() / "cache"), {}), 2);  // Closing leaves no mark.
  Write("cache/blocks-v2.mdb-open-an-earlier-boot", "");
  EXPECT_EQ(ReadAnew(0, 5), 5);
  EXPECT_EQ(ReadAnew(0, 5), 0);
}

TEST_F(Cache, AnUnusableFolderOnlyCostsSpeed) {
  Write("cache", "a file where the folder should be");
  EXPECT_EQ(ReadAnew(0, 5), 5);
}

}  // namespace
}  // namespace tensormount
