#include "source/compose.h"

#include "source/cursor.h"
#include "support/support.h"

namespace tensormount {
namespace {

TEST(Compose, AReadIsWholeOrAnError) {
  EXPECT_THAT([] { Literal("abc", "m.bin")->Read({2, 2}); }, test::Fails("m.bin: byte 3: the file ends too early"));
  EXPECT_THAT([] { Slice(Literal("abc"), {1, UINT64_MAX}); }, test::Fails("ends too early"));
}

TEST(Compose, AReadCanBeCancelled) {
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_THROW(Literal("abc")->Read({0, 1}, {.stop = stop.get_token()}), Cancelled);
}

TEST(Cursor, SaysWhereAndInWhatTheFileEnds) {
  Cursor in(Literal(std::string("\1\0\0\0\0\2ab", 8), "m.bin"));
  EXPECT_EQ(in.Read<uint32_t>("a count"), 1);
  in.set_byte_order(std::endian::big);
  EXPECT_EQ(in.Read<uint16_t>("a length"), 2);
  EXPECT_THAT([&] { in.Skip(UINT64_MAX, "a name"); }, test::Fails("m.bin: byte 6: the file ends inside a name;"));
  EXPECT_EQ(in.Take(2, "a name"), "ab");
}

}  // namespace
}  // namespace tensormount
