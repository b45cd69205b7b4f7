#include "daemon/direct_io.h"

#include "support/support.h"

namespace tensormount {
namespace {

// The words of fuse_init_in after its header, and of fuse_init_out, as <linux/fuse.h> lays them out.
constexpr uint32_t kInitExt = 1U << 30;
constexpr uint32_t kAllowMmap = 1U << (36 - 32);
using Answer = std::array<uint32_t, 16>;

Answer Negotiate(DirectIo& direct_io, uint32_t flags, uint32_t flags2, size_t request_words) {
  std::array<uint32_t, 26> request{0, 26};
  request[10 + 3] = flags;
  request[10 + 4] = flags2;
  direct_io.InspectRequest({reinterpret_cast<const uint8_t*>(request.data()), 4 * request_words});
  std::array<uint8_t, 16> header{};
  Answer answer{};
  const std::array<iovec, 2> reply{{{header.data(), header.size()}, {answer.data(), sizeof answer}}};
  direct_io.AmendReply(reply);
  return answer;
}

TEST(DirectIo, AsksForMappingsWhereTheKernelOffersThem) {
  DirectIo direct_io(DirectIo::Mode::kOn);
  Answer expected{};
  expected[3] = kInitExt;
  expected[8] = kAllowMmap;
  EXPECT_EQ(Negotiate(direct_io, kInitExt, kAllowMmap, 26), expected);
  EXPECT_TRUE(direct_io.is_on());
}

TEST(DirectIo, StaysOffWhereItWouldBreakMappings) {
  DirectIo linux_6_1(DirectIo::Mode::kOn);
  EXPECT_EQ(Negotiate(linux_6_1, kInitExt, kAllowMmap - 1, 26), Answer());
  EXPECT_FALSE(linux_6_1.is_on());
  DirectIo linux_5_10(DirectIo::Mode::kOn);
  EXPECT_EQ(Negotiate(linux_5_10, 0, kAllowMmap, 14), Answer());
  EXPECT_FALSE(linux_5_10.is_on());
}

}  // namespace
}  // namespace tensormount
