#include "source/zstd_chunks.h"

#include <atomic>

#include "source/compose.h"
#include "support/support.h"

namespace tensormount {
namespace {

class ZstdChunksTest : public testing::Test {
 protected:
  static constexpr uint64_t kStep = 256 * kKiB;

  SourcePtr Open(const ZstdChunks& chunks, const std::string& name) {
    const auto count = [this](const uint8_t* in, size_t size, uint8_t* out) {
      std::copy_n(in, size, out);
      bytes_read_ += size;
    };
    return chunks.Open(Convert(Literal(frame_), {.name = name, .apply = count}), bytes_.size(), "it");
  }

  void ExpectStep(const Source& chunk, uint64_t offset) const {
    EXPECT_TRUE(chunk.Read({offset, kStep}).text() == bytes_.substr(offset, kStep)) << offset;
  }

  // Beside the passes, each chunk's header is read once more.
  uint64_t passes() const { return DivideUp(bytes_read_ - 100, frame_.size()); }

  const std::string bytes_ = test::Noise(16 * kStep);
  const std::string frame_ = test::ZstdWithoutChecksum(bytes_);
  std::atomic<uint64_t> bytes_read_ = 0;
  const RuntimePtr uncached_ = Runtime::Start({.cache = {.memory_bytes = 0}});
};

TEST_F(ZstdChunksTest, ReadInOrderAChunkIsDecodedOnce) {
  const SourcePtr chunk = Open(ZstdChunks(*uncached_), "a");
  EXPECT_EQ(bytes_read_, 0);
  for (uint64_t offset = 0; offset < bytes_.size(); offset += kStep) ExpectStep(*chunk, offset);
  EXPECT_EQ(passes(), 1);
}

TEST_F(ZstdChunksTest, ReadBackwardsItIsDecodedTwice) {
  const SourcePtr chunk = Open(ZstdChunks(*uncached_), "a");
  for (uint64_t end = bytes_.size(); end > 0; end -= kStep) ExpectStep(*chunk, end - kStep);
  EXPECT_EQ(passes(), 2);
}

TEST_F(ZstdChunksTest, ChunksThatTakeTurnsStayLinearWithRoomForOneDecoder) {
  const ZstdChunks chunks(*uncached_, 0);
  const std::array both = {Open(chunks, "a"), Open(chunks, "b")};
  for (uint64_t offset = 0; offset < bytes_.size(); offset += kStep) {
    for (const SourcePtr& chunk : both) ExpectStep(*chunk, offset);
  }
  EXPECT_EQ(passes(), 3);
}

}  // namespace
}  // namespace tensormount
