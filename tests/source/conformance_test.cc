// What source.h promises, asked of every kind of source.

#include <fstream>

#include "base/threads.h"
#include "source/block_source.h"
#include "source/compose.h"
#include "source/decompress.h"
#include "source/kinds.h"

namespace tensormount {
namespace {

// Bytes that can rot or be out of reach, with nothing in their identity to show it.
class FaultyDisk final : public Source {
 public:
  explicit FaultyDisk(std::string stored)
      : Source(stored.size()), bytes(std::move(stored)), identity_(MakeKey("disk", FastHash(AsBytes(bytes)))) {}
  std::string name() const override { return "disk"; }
  Key identity() const override { return identity_; }

  std::string bytes;
  std::optional<ErrorKind> failure;

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions&) const override {
    if (failure) throw Error(*failure, name(), "it is out of reach", "try again");
    out.emplace_back(bytes.substr(extent.offset, extent.size));
  }

  Key identity_;
};

class Conformance : public test::WithFolder, public testing::WithParamInterface<test::SourceKind> {
 protected:
  using Store = std::function<SourcePtr(std::string)>;

  SourcePtr Make(std::string_view bytes, Runtime& runtime, const Store& store) {
    std::filesystem::create_directory(folder() / "own");
    return GetParam().make({bytes, store, runtime, folder() / "own", servers_});
  }
  SourcePtr Make(std::string_view bytes, Runtime& runtime) {
    return Make(bytes, runtime,
                [&](std::string stored) { return disk_ = std::make_shared<FaultyDisk>(std::move(stored)); });
  }
  SourcePtr Make() { return Make(bytes_, *runtime_); }

  const std::string bytes_ = test::Noise(kMiB + 128 * kKiB);
  const Extent all_{0, bytes_.size()};
  std::list<test::LoopbackServer> servers_;
  RuntimePtr runtime_ = Runtime::Start();
  std::shared_ptr<FaultyDisk> disk_;  // Null for a kind that has its own storage.
};

TEST_P(Conformance, ReadsLikeAnArrayFromManyThreads) {
  const SourcePtr source = Make();
  ParallelFor(4, 4, [&](size_t) { test::ExpectReadsLike(*source, bytes_, 10); });
  Pieces pieces = {Bytes(std::string("kept"))};
  source->Read({bytes_.size(), 0}, pieces);
  source->Read({kMiB - 1, 2}, pieces);
  EXPECT_EQ(Join(pieces).text(), "kept" + bytes_.substr(kMiB - 1, 2));
  EXPECT_THAT([&] { source->Read({bytes_.size() - 1, 2}); }, test::Fails(kMalformed));
}

TEST_P(Conformance, FillsTheCallersMemory) {
  const SourcePtr source = Make();
  for (const Extent extent : {Extent{all_.size / 3, all_.size / 2}, Extent{all_.size - 1, 1}, Extent{5, 0}, all_}) {
    EXPECT_TRUE(test::ReadInPlace(*source, extent) == bytes_.substr(extent.offset, extent.size)) << extent.offset;
  }
  EXPECT_THROW(test::ReadInPlace(*source, {all_.size, 1}), Error);
}

TEST_P(Conformance, OutlivesWhoeverStartedItsRuntime) {
  const SourcePtr source = Make();
  source->Prefetch(all_);
  runtime_.reset();
  source->Prefetch(all_);
  test::ExpectReadsLike(*source, bytes_, 0);
}

TEST_P(Conformance, OtherBytesInTheSamePlaceShareNothing) {
  std::vector<Key> identities;
  for (const std::string& bytes : {bytes_, test::Noise(bytes_.size(), 2)}) {
    const RuntimePtr runtime = Runtime::Start(Cached());
    const SourcePtr source = Make(bytes, *runtime);
    test::ExpectReadsLike(*source, bytes, 0);
    identities.push_back(source->identity());
  }
  EXPECT_NE(identities[0], identities[1]);
}

TEST_P(Conformance, ItsBlocksAreAllThatAReadDecodes) {
  const SourcePtr source = Make(bytes_, *runtime_, [&](const std::string& stored) {
    return Decompress({Literal(test::ZstdFrames(stored, kMiB)), Codec::kZstd, "it"}, *runtime_);
  });
  uint64_t covered = 0;
  source->VisitBlocks(all_, [&](const BlockSource& owner, const Block& block) {
    EXPECT_TRUE(block.extent.FitsIn(owner.size()));
    covered += block.extent.size;
  });
  test::ExpectReadsLike(*source, bytes_, 0);
  if (runtime_->counters.blocks_decoded == 0 && covered == 0) return;
  EXPECT_GE(covered, bytes_.size() - 7);  // Concat's first part is a literal.
}

TEST_P(Conformance, ItsBackingHoldsTheSameBytesInSomeOrder) {
  const SourcePtr source = Make();
  std::array<int64_t, 256> surplus{};
  for (const uint8_t byte : AsBytes(bytes_)) --surplus[byte];
  source->VisitBacking(all_, [&](const Source& backing, Extent extent) {
    const Bytes bytes = backing.Read(extent);
    for (const uint8_t byte : bytes.span()) ++surplus[byte];
  });
  EXPECT_THAT(surplus, testing::Each(0));
}

TEST_P(Conformance, AMappingIsWhatAReadGives) {
  const SourcePtr source = Make(bytes_, *runtime_, [&](const std::string& stored) {
    Write("stored", stored);
    return Open("stored", *runtime_);
  });
  const Extent extent{5001, 70'000};
  const std::optional<Bytes> mapped = source->Map(extent);
  EXPECT_TRUE((mapped ? *mapped : source->Read(extent)).text() == bytes_.substr(extent.offset, extent.size));
}

TEST_P(Conformance, ACancelledReadSpoilsNothing) {
  const SourcePtr source = Make();
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_THROW(source->Read(all_, {.stop = stop.get_token()}), Cancelled);
  test::ExpectReadsLike(*source, bytes_, 0);
}

TEST_P(Conformance, APassingFailureIsNeitherDamageNorRemembered) {
  runtime_ = Runtime::Start({.cache = {.memory_bytes = 0}});
  const SourcePtr source = Make();
  if (disk_) {
    disk_->failure = kTemporary;
    const ReadOptions salvage{.on_damage = [](const Error&, uint64_t) { ADD_FAILURE() << "taken for damage"; }};
    EXPECT_THAT([&] { source->Read(all_, salvage); }, test::Fails("out of reach"));
    disk_->failure.reset();
  }
  test::ExpectReadsLike(*source, bytes_, 0);
}

TEST_P(Conformance, ASalvageLosesOnlyWhatItReportsAndKeepsNoZeros) {
  RuntimeOptions options = Cached();
  options.cache.memory_bytes = 0;
  options.cache.filling = CacheOptions::Filling::kNotes;
  const RuntimePtr runtime = Runtime::Start(options);
  const SourcePtr source = Make(bytes_, *runtime);
  if (disk_) disk_->failure = kUnreadable;
  uint64_t lost = 0;
  const Bytes salvaged = source->Read(all_, {.on_damage = [&](const Error&, uint64_t size) { lost += size; }});
  EXPECT_EQ(lost > 0, disk_ != nullptr);
  const size_t start = lost == 0 ? 0 : salvaged.text().find(std::string(lost, '\0'));
  EXPECT_TRUE(salvaged.text() == std::string(bytes_).replace(start, lost, lost, '\0'));
  test::ExpectReadsLike(*Make(bytes_, *runtime), bytes_, 0);
}

TEST_P(Conformance, WhatClaimsACheckNeverServesLaterRot) {
  RuntimeOptions options = Cached();
  options.cache.filling = CacheOptions::Filling::kNotes;
  test::ExpectReadsLike(*Make(bytes_, *Runtime::Start(options)), bytes_, 0);

  const RuntimePtr later = Runtime::Start(options);
  const SourcePtr source = Make(bytes_, *later);
  if (source->integrity() == Integrity::kNone) return test::ExpectReadsLike(*source, bytes_, 0);
  if (disk_) {
    disk_->bytes[disk_->size() - 200'000] ^= 1;
  } else {
    std::fstream(source->name()).seekp(-200'000, std::ios::end) << "rot";
  }
  EXPECT_THAT([&] { source->Read(all_); }, test::Fails(kCorrupt));
}

INSTANTIATE_TEST_SUITE_P(EveryKind, Conformance, testing::ValuesIn(test::SourceKinds()),
                         [](const auto& kind) { return kind.param.name; });

}  // namespace
}  // namespace tensormount
