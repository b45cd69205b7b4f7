#include "source/decompress.h"

#include "source/compose.h"
#include "source/wrapper.h"
#include "support/support.h"

namespace tensormount {
namespace {

using test::Deflated;
using test::ZstdFrames;

struct Packing {
  const char* name;
  Codec codec;
  std::string (*pack)(std::string_view);
};

constexpr Packing kPackings[] = {
    {"deflate", Codec::kDeflate, [](std::string_view bytes) { return Deflated(bytes, -15); }},
    {"zlib", Codec::kZlib, [](std::string_view bytes) { return Deflated(bytes, 15); }},
    {"gzip", Codec::kGzip, [](std::string_view bytes) { return Deflated(bytes, 31); }},
    {"gzip_members", Codec::kGzip,
     [](std::string_view bytes) {
       const size_t cut = std::min<size_t>(4 * kMiB, bytes.size() / 2);
       return Deflated(bytes.substr(0, cut), 31) + Deflated("", 31) + Deflated(bytes.substr(cut), 31) +
              std::string(9, '\0');
     }},
    {"zstd_one_frame", Codec::kZstd, [](std::string_view bytes) { return ZstdFrames(bytes, kGiB); }},
    {"zstd_small_frames", Codec::kZstd, [](std::string_view bytes) { return ZstdFrames(bytes, 300'001); }},
    {"zstd_block_frames", Codec::kZstd, [](std::string_view bytes) { return ZstdFrames(bytes, 4 * kMiB); }},
    {"zstd_long_frames", Codec::kZstd, [](std::string_view bytes) { return ZstdFrames(bytes, 9 * kMiB + 1); }},
};

class Decompression : public test::WithFolder, public testing::WithParamInterface<Packing> {
 protected:
  SourcePtr Unpack(Runtime& runtime) const {
    return Decompress({Open("packed", runtime), GetParam().codec, "the stream"}, runtime);
  }

  // Reads a little of each MiB from the end to the start, and returns how much of the file that took.
  static uint64_t ReadBackwards(const Source& source, std::string_view expected, const Runtime& runtime) {
    const uint64_t before = runtime.counters.source_bytes_read;
    for (uint64_t end = expected.size(); end >= kMiB; end -= kMiB) {
      EXPECT_EQ(source.Read({end - 100, 100}).text(), expected.substr(end - 100, 100));
    }
    return runtime.counters.source_bytes_read - before;
  }
};

TEST_P(Decompression, ReadsAnywhereAtAnySize) {
  for (const size_t size : {size_t{1}, size_t{70'000}, 8 * kMiB, 10 * kMiB + 17}) {
    const std::string bytes = test::Noise(size);
    Write("packed", GetParam().pack(bytes));
    const RuntimePtr runtime = Runtime::Start({.cache = {.memory_bytes = kMiB}});
    test::ExpectReadsLike(*Unpack(*runtime), bytes, 12);
  }
}

TEST_P(Decompression, ReadingBackwardsDoesNotStartOver) {
  const std::string bytes = test::Noise(24 * kMiB);
  const uint64_t stored = std::filesystem::file_size(Write("packed", GetParam().pack(bytes)));
  const RuntimePtr runtime = Runtime::Start({.cache = {.memory_bytes = kMiB}});
  EXPECT_LT(ReadBackwards(*Unpack(*runtime), bytes, *runtime), 2 * stored);
}

TEST_P(Decompression, LostSeekPointsAreMadeAgain) {
  const std::string bytes = test::Noise(30 * kMiB);
  Write("packed", GetParam().pack(bytes));
  RuntimeOptions options = Cached();
  options.cache.memory_bytes = kMiB;
  {
    const RuntimePtr first = Runtime::Start(options);
    Unpack(*first);
  }
  const RuntimePtr second = Runtime::Start(options);
  const SourcePtr source = Unpack(*second);
  std::filesystem::resize_file(folder() / "cache/blocks-v2.mdb", 0);
  test::ExpectReadsLike(*source, bytes, 12);
}

TEST_P(Decompression, ASecondOpeningNeedsNoPassEvenWithoutItsBlocks) {
  const std::string bytes = test::Noise(24 * kMiB);
  const uint64_t stored = std::filesystem::file_size(Write("packed", GetParam().pack(bytes)));
  RuntimeOptions too_small_for_blocks = Cached(kMiB + kMiB / 2);
  too_small_for_blocks.cache.memory_bytes = kMiB;
  for (const bool is_first : {true, false}) {
    const RuntimePtr runtime = Runtime::Start(too_small_for_blocks);
    const SourcePtr source = Unpack(*runtime);
    EXPECT_EQ(runtime->counters.source_bytes_read > 0, is_first);
    EXPECT_LT(ReadBackwards(*source, bytes, *runtime), 2 * stored);
  }
}

TEST_P(Decompression, ACutStreamIsRefused) {
  const std::string packed = GetParam().pack(test::Noise(100'000));
  for (const size_t size : {size_t{3}, packed.size() / 3, packed.size() - 10}) {
    Write("packed", packed.substr(0, size));
    const RuntimePtr runtime = Runtime::Start();
    EXPECT_THAT([&] { Unpack(*runtime); }, test::Fails("packed: the stream ends too early")) << size;
  }
}

INSTANTIATE_TEST_SUITE_P(All, Decompression, testing::ValuesIn(kPackings),
                         [](const auto& one) { return one.param.name; });

class Wrapper : public test::WithFolder {};

TEST_F(Wrapper, WhatWasReadUncheckedIsNeverServedAsChecked) {
  const std::string bytes = test::Noise(5 * kMiB);
  for (std::string packed : {Deflated(bytes, 31), ZstdFrames(bytes, kGiB)}) {
    packed[packed.size() - (packed[0] == '\x1f' ? 5 : 1)] ^= 1;  // In the checksum.
    Write("packed", packed);
    for (const bool verify : {false, true, false, true}) {
      RuntimeOptions options = Cached();
      options.verify = verify;
      const RuntimePtr runtime = Runtime::Start(options);
      if (verify) {
        EXPECT_THAT([&] { Unwrap(Open("packed", *runtime), *runtime); }, test::Fails(kCorrupt, "is damaged"));
      } else {
        EXPECT_TRUE(test::ReadAll(*Unwrap(Open("packed", *runtime), *runtime)) == bytes);
      }
    }
  }
}

TEST_F(Wrapper, ASafetensorsLengthIsNotTakenForGzip) {
  EXPECT_FALSE(IsWrapped(Literal(std::string("\x1f\x8b\x08\0\0\0\0\0{\"", 10))));
}

}  // namespace
}  // namespace tensormount
