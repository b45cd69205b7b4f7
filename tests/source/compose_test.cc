#include "source/compose.h"

#include "source/cursor.h"
#include "support/property.h"
#include "support/support.h"

namespace tensormount {
namespace {

struct Pair {
  SourcePtr source;
  std::string bytes;
};

size_t UpTo(size_t most) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, most + 1)); }

// A random stack of sources, beside the bytes it should have.
Pair Stack(int depth) {
  if (depth == 0) {
    const std::string bytes = test::Noise(UpTo(300), UpTo(1000));
    return {Literal(bytes), bytes};
  }
  const Pair below = Stack(depth - 1);
  switch (UpTo(2)) {
    case 0: {
      const size_t offset = UpTo(below.bytes.size());
      const size_t size = UpTo(below.bytes.size() - offset);
      return {Slice(below.source, {offset, size}), below.bytes.substr(offset, size)};
    }
    case 1: {
      const Pair other = Stack(depth - 1);
      const size_t gap = UpTo(3);
      return {Concat({below.source, Zeros(gap), other.source}), below.bytes + std::string(gap, '\0') + other.bytes};
    }
    default: {
      std::string widened;
      for (size_t at = 0; at + 2 <= below.bytes.size(); at += 2) widened += below.bytes.substr(at, 2) + "!";
      const auto widen = [](const uint8_t* in, size_t units, uint8_t* out) {
        for (; units > 0; --units, in += 2, out += 3) std::ranges::copy(std::array<uint8_t, 3>{in[0], in[1], '!'}, out);
      };
      return {Convert(below.source, {"widen", 2, 3, widen}), widened};
    }
  }
}

TEST(Compose, StacksReadLikeAPlainArray) {
  test::ExpectProperty([] {
    const Pair stack = Stack(4);
    const size_t offset = UpTo(stack.bytes.size());
    const size_t size = UpTo(stack.bytes.size() - offset);
    RC_ASSERT(stack.source->size() == stack.bytes.size());
    RC_ASSERT(std::string(stack.source->Read({offset, size}).text()) == stack.bytes.substr(offset, size));
  });
}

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
