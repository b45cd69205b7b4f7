#include "disk_cache/writer_process.h"

#include <fcntl.h>
#include <sys/file.h>

#include "disk_cache/cache_folder.h"
#include "support/support.h"

namespace tensormount {
namespace {

using namespace std::chrono_literals;

class Writer : public test::WithFolder {
 protected:
  static std::array<Change, 1> Adding(int number, size_t size = 1000) {
    return {{{Table::kBlocks, MakeKey("test", number), Bytes(test::Noise(size, number))}}};
  }

  bool Holds(int number, size_t size = 1000) const {
    const auto value = CacheFolder(folder()).Open(kGiB)->Get(Table::kBlocks, MakeKey("test", number), {0, kMaxSize});
    return value && value->text() == test::Noise(size, number);
  }
};

TEST_F(Writer, CarriesValuesOfAnySizeInAnyOrder) {
  const std::vector<int> sizes = {1, 9 << 20, 0, 256 << 10, (256 << 10) + 1};
  WriterProcess writer(folder(), kGiB);
  for (const int size : sizes) EXPECT_EQ(writer.Apply(Adding(size, size)), 0);
  for (const int size : sizes) EXPECT_TRUE(Holds(size, size)) << size;
}

TEST_F(Writer, ThatIsLateIsNotWaitedForAndCatchesUp) {
  WriterProcess writer(folder(), kGiB, 0s);
  const auto is_taken = [&](int number) {
    try {
      return writer.Apply(Adding(number)) == 0;
    } catch (const lmdb::Failure& failure) {
      EXPECT_TRUE(failure.is_transient());
      return false;
    }
  };
  {
    const File held_up(folder(), O_RDONLY | O_DIRECTORY);
    ASSERT_EQ(flock(held_up.descriptor(), LOCK_EX), 0);
    EXPECT_FALSE(is_taken(1));
    EXPECT_FALSE(is_taken(2));
  }
  for (int attempt = 0; attempt < 1000 && !is_taken(3) && !Holds(3); ++attempt) std::this_thread::sleep_for(20ms);
  EXPECT_TRUE(Holds(1));
  EXPECT_FALSE(Holds(2));
  EXPECT_TRUE(Holds(3));
}

}  // namespace
}  // namespace tensormount
