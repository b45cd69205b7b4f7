#include "ops/pack.h"

#include <fcntl.h>

#include <random>

#include "open/open.h"
#include "pack/codec/planes.h"
#include "support/support.h"

namespace tensormount {
namespace {

TEST(Planes, AreWhatTheirDefinitionSays) {
  std::mt19937_64 random(1);
  for (const uint8_t width : {2, 4, 8}) {
    for (const bool rotated : {false, true}) {
      for (const size_t count : {1, 31, 64, 1001}) {
        std::vector<uint8_t> elements(count * width);
        std::ranges::generate(elements, random);
        std::vector<uint8_t> expected(elements.size());
        for (size_t i = 0; i < count; ++i) {
          std::vector<uint8_t> element(&elements[i * width], &elements[i * width] + width);
          StoreAt<uint16_t>(&element[width - 2], std::rotl(Load<uint16_t>(&element[width - 2]), rotated ? 1 : 0));
          for (size_t k = 0; k < width; ++k) expected[k * count + i] = element[k];
        }
        std::vector<uint8_t> out(elements.size());
        pack::SplitPlanes(elements.data(), count, {width, rotated}, out.data());
        EXPECT_EQ(out, expected);
        std::array<const uint8_t*, 8> planes{};
        for (size_t k = 0; k < width; ++k) planes[k] = &expected[k * count];
        pack::MergePlanes(planes, count, {width, rotated}, out.data());
        EXPECT_EQ(out, elements);
      }
    }
  }
}

class Packs : public test::WithFolder {};

TEST_F(Packs, ChangedBitsGiveTheRightBytesOrAnError) {
  std::string header = R"({"a":{"dtype":"F32","shape":[5000],"data_offsets":[0,20000]},)"
                       R"("b":{"dtype":"BF16","shape":[9000],"data_offsets":[20000,38000]},)"
                       R"("c":{"dtype":"U8","shape":[17000],"data_offsets":[38000,55000]}})";
  std::string original;
  Append<uint64_t>(original, header.size());
  original += header + test::Noise(55000);
  const RuntimePtr packing = Runtime::Start();
  Job job;
  PackSource(Write("model", original), {}, {.shard_size = 21000}, {folder() / "p"}, *packing, job);

  std::mt19937_64 random(2);
  int right = 0;
  int errors = 0;
  for (int round = 0; round < 1500; ++round) {
    const File file(folder() / (round % 2 == 0 ? "p" : "p.001"), O_RDWR);
    const auto size = static_cast<uint64_t>(file.Status().st_size);
    const Bytes intact = file.Read({0, size});
    for (uint64_t flips = 1 + random() % 3; flips > 0; --flips) {
      const uint64_t near_an_end = random() % 600;  // Where the headers and manifests are.
      const uint64_t offset = std::array{random() % size, near_an_end, size - 1 - near_an_end}[random() % 3];
      file.WriteAt(offset, std::array{static_cast<uint8_t>(intact.data()[offset] ^ 1 << random() % 8)});
    }
    const RuntimePtr runtime = Runtime::Start({.threads = 1});
    const auto attempt = [&](const auto& work) {
      try {
        work();
      } catch (const Error&) {
        ++errors;
      }
    };
    attempt([&] {
      const SourcePtr packed = OpenModel(folder() / "p", {}, *runtime)->provenance().originals->Open("model");
      ASSERT_EQ(packed->size(), original.size());
      for (uint64_t offset = 0; offset < original.size(); offset += 4000) {
        const Extent extent = Extent{offset, 4000}.Overlap({0, original.size()});
        attempt([&] {
          const Bytes read = packed->Read(extent);
          ASSERT_TRUE(read.text() == original.substr(offset, extent.size)) << "round " << round;
          ++right;
        });
      }
    });
    file.WriteAt(0, intact.span());
  }
  EXPECT_GT(right, 1000);
  EXPECT_GT(errors, 1000);
}

// A safetensors file of 160,000 BF16 weights, `step` of training from the start.
std::string TrainedModel(int step) {
  const std::string header = R"({"w":{"dtype":"BF16","shape":[160000],"data_offsets":[0,320000]}})";
  std::string model;
  Append<uint64_t>(model, header.size());
  model += header;
  std::mt19937_64 random(1);
  for (int i = 0; i < 160'000; ++i) {
    const float weight = std::normal_distribution<float>(0, 0.02)(random) + 1e-4F * static_cast<float>(step * (i % 7));
    Append<uint16_t>(model, std::bit_cast<uint32_t>(weight) >> 16);
  }
  return model;
}

// Reads of every size, which take different ways: by single blocks, by runs of them, and by whole chunks.
TEST_F(Packs, ChangedBitsInTheFastCodingsGiveTheRightBytesOrAnError) {
  Job job;
  const std::array<std::string, 2> originals = {TrainedModel(0), TrainedModel(1)};
  const std::array<Path, 2> packs = {folder() / "base", folder() / "tuned"};
  PackSource(Write("model", originals[0]), {}, {}, {packs[0]}, *Runtime::Start(), job);
  PackSource(Write("model", originals[1]), {}, {.bases = {packs[0]}}, {packs[1]}, *Runtime::Start(), job);

  std::mt19937_64 random(3);
  int errors = 0;
  for (int round = 0; round < 3000; ++round) {
    const size_t which = round % 2;
    const RuntimePtr runtime = Runtime::Start({.threads = 1});
    const pack::Pack pack = LocateWhole(packs[which], {}, *runtime).pack.value();
    const pack::Chunk chunk = std::ranges::max(pack.manifest().chunks, {}, &pack::Chunk::size);
    ASSERT_EQ(chunk.coding, which == 0 ? pack::Coding::Fast : pack::Coding::FastDifference);
    const File file(packs[which], O_RDWR);
    const uint64_t offset = chunk.offset + random() % (round % 3 == 0 ? 200 : chunk.stored_size);
    const Bytes intact = file.Read({offset, 1});
    file.WriteAt(offset, std::array{static_cast<uint8_t>(*intact.data() ^ 1 << random() % 8)});

    const SourcePtr packed = LocateWhole(packs[which], {}, *runtime).pack.value().OpenFirstFile();
    const uint64_t step = std::array{20'000, 100'000, 400'000}[random() % 3];
    for (uint64_t at = 0; at < packed->size(); at += step) {
      const Extent extent = Extent{at, step}.Overlap({0, packed->size()});
      const std::optional<Bytes> read = UnlessDamaged([&] { return packed->Read(extent); });
      ASSERT_TRUE(!read || read->text() == std::string_view(originals[which]).substr(at, step)) << "round " << round;
      errors += read ? 0 : 1;
    }
    file.WriteAt(offset, intact.span());
  }
  EXPECT_GT(errors, 2900);
}

// Its room is set aside before its features are known.
TEST(Manifest, AFeatureAddsOnlyItsNameToTheSize) {
  for (size_t length = 1; length < 300; ++length) {
    pack::Manifest manifest{.files = {{.path = std::string(length, 'x'), .sketches = {{}}}}, .chunks = {{}}};
    const size_t before = pack::Serialise(manifest).size();
    manifest.parity = 1;
    ASSERT_LE(pack::Serialise(manifest).size(), before + 24) << length;
  }
}

}  // namespace
}  // namespace tensormount
