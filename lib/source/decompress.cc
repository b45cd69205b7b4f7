#include "source/decompress.h"

#include "base/once.h"
#include "source/block_source.h"
#include "source/passed_check.h"
#include "source/scratch.h"

namespace tensormount {
namespace {

constexpr uint64_t kDecodedBlockSize = 4 * kMiB;
using Resumption = Decoder::Resumption;

// The index entry for one decompressed block, recorded during the first pass over the stream.
struct Mark : Fingerprint {
  Extent extent;
  uint64_t input_offset;
  Resumption resumption;
};
using Index = std::vector<Mark>;

struct Expectation {
  uint64_t size;
  std::optional<uint32_t> crc;
};

// Gives random access to one compressed stream. It holds an index of the blocks, and the seek points that let it decode
// any block without starting from the beginning.
class Seeker {
 public:
  Seeker(Compressed stream, std::optional<Expectation> expected, Runtime& runtime)
      : stream_(std::move(stream)), expected_(expected), runtime_(runtime.shared_from_this()) {}

  const Key& identity() const {
    return identity_.Get([&] {
      const Expectation expected = expected_.value_or(Expectation{});
      return MakeKey("decompressed", stream_.input->identity(), static_cast<int>(stream_.codec), runtime_->verify,
                     expected.size, expected.crc.has_value(), expected.crc.value_or(0), Decoder::StateVersion());
    });
  }

  // Returns the index of the decompressed blocks. The first call builds the index by decompressing the whole stream. If
  // the stream's size is not known in advance, `read_declared_size` is used to guard against decompression bombs.
  const Index& index(const ReadOptions& options, const ReadDeclaredSize& read_declared_size = nullptr) const {
    return first_pass_.Marks(
        runtime_->cache, options, [&] { return identity(); }, [&] { return FirstPass(options, read_declared_size); });
  }

  // The first pass over the stream caches blocks before it reaches the stream's checksum, so a failed pass can leave
  // bad blocks in the cache. The key includes the block's hash. A good block has a different hash, so a lookup never
  // finds a bad block.
  Key BlockKey(uint64_t number, const Mark& mark) const { return MakeKey("block", identity(), number, mark.hash); }

  Bytes Decode(uint64_t number, const ReadOptions& options) const {
    const Index& marks = index(options);
    if (std::optional<Bytes> kept = Kept(marks, number)) return *std::move(kept);
    if (const auto decoder = ResumeAt(marks, number, options)) return Next(*decoder, marks[number]);
    return DecodeFromSeekPoint(marks, number, options);
  }

 private:
  Key StateKey(uint64_t number) const { return MakeKey("seek point", identity(), number); }

  std::optional<Bytes> GetNote(const Key& key, const ReadOptions& options) const {
    return options.bypass_cache ? std::nullopt : runtime_->cache.GetNote(key);
  }

  Index FirstPass(const ReadOptions& options, const ReadDeclaredSize& read_declared_size) const {
    BombGuard guard(stream_, read_declared_size);
    const auto decoder = Decoder::Open(stream_, 0, {}, runtime_->verify, options);
    Index index;
    uint64_t size = 0;
    uint32_t crc = 0;
    for (;;) {
      const uint64_t number = index.size();
      Mark mark{{}, {}, decoder->input_offset(), number == 0 ? Resumption::kNothing : decoder->resumption()};
      const Bytes state = mark.resumption == Resumption::kState ? decoder->State() : Bytes();
      // One byte more than expected is enough to catch a stream that is too long.
      Buffer buffer(expected_ ? std::min(kDecodedBlockSize, expected_->size - size + 1) : kDecodedBlockSize);
      const size_t count = decoder->Decode(buffer.span());
      if (count == 0) break;
      const Bytes block = std::move(buffer).ShareFirst(count);
      mark.extent = {size, count};
      size += count;
      if (expected_ && size > expected_->size) Fail("is longer than its recorded size");
      if (!expected_) guard.Check(*decoder, size);
      if (expected_) crc = Crc32(block.span(), crc);
      mark.hash = Fingerprint::Of(block.span()).hash;
      index.push_back(mark);
      Keep(number, mark, state, block, options);
      runtime_->cache.Put(BlockKey(number, mark),
                          options.bypass_cache ? CachePolicy::kMemoryOnly : CachePolicy::kAlways, block);
    }
    if (expected_ && size != expected_->size) Fail("is shorter than its recorded size");
    if (expected_ && runtime_->verify && expected_->crc.value_or(crc) != crc) Fail("fails its CRC-32 check");
    return index;
  }

  // Saves what a later read of this block will need. Normally that is the decoder's `state` at the start of the block
  // (a seek point). If a decoder cannot resume from there, saves the decompressed `block` instead.
  void Keep(uint64_t number, const Mark& mark, const Bytes& state, const Bytes& block,
            const ReadOptions& options) const {
    if (mark.resumption == Resumption::kImpossible) runtime_->scratch.Put(StateKey(number), block.span());
    if (mark.resumption != Resumption::kState) return;
    if (!options.bypass_cache) runtime_->cache.PutNote(StateKey(number), state);
    try {
      runtime_->scratch.Put(StateKey(number), state.span());
    } catch (const Error& failure) {
      failure.RethrowUnless(kSystemFailure);
      // The temporary file cannot be written. Without saved seek points, seeking is slower but still correct.
    }
  }

  std::optional<Bytes> Kept(const Index& marks, uint64_t number) const {
    if (marks[number].resumption != Resumption::kImpossible) return std::nullopt;
    return runtime_->scratch.Get(StateKey(number));
  }

  // Returns a decoder positioned at block `number`, or null if that block's seek point was evicted or never existed.
  std::unique_ptr<Decoder> ResumeAt(const Index& marks, uint64_t number, const ReadOptions& options) const {
    std::optional<Bytes> state;
    if (marks[number].resumption == Resumption::kNothing) state.emplace();
    if (marks[number].resumption == Resumption::kState) {
      state = runtime_->scratch.Get(StateKey(number));
      if (!state) state = GetNote(StateKey(number), options);
    }
    if (!state) return nullptr;
    return Decoder::Open(stream_, marks[number].input_offset, state->span(), runtime_->verify, options);
  }

  // Decodes from the nearest earlier seek point through block `wanted`, and for zstd continues to the end of the frame.
  // For each block on the way it saves a seek point or the block itself, so that no range is decoded twice.
  Bytes DecodeFromSeekPoint(const Index& marks, uint64_t wanted, const ReadOptions& options) const {
    const std::lock_guard one_at_a_time(catching_up_);
    if (std::optional<Bytes> kept = Kept(marks, wanted)) return *std::move(kept);
    uint64_t number = wanted;
    std::unique_ptr<Decoder> decoder = ResumeAt(marks, number, options);
    while (!decoder) {
      --number;
      decoder = ResumeAt(marks, number, options);
    }
    Bytes result;
    for (; number <= wanted || (number < marks.size() && marks[number].resumption == Resumption::kImpossible);
         ++number) {
      const Bytes state = decoder->State();
      const Bytes block = Next(*decoder, marks[number]);
      Keep(number, marks[number], state, block, options);
      if (number == wanted) result = block;
    }
    return result;
  }

  Bytes Next(Decoder& decoder, const Mark& mark) const {
    Buffer block(mark.extent.size);
    if (decoder.Decode(block.span()) != block.size() || !mark.Matches(block.span())) {
      Fail("no longer decodes to the bytes that were checked");
    }
    return std::move(block).Share();
  }

  [[noreturn]] void Fail(const std::string& cause) const {
    throw Error(kCorrupt, stream_.input->name(), stream_.what + " " + cause, kFetchAgain);
  }

  Compressed stream_;
  std::optional<Expectation> expected_;
  RuntimePtr runtime_;
  Once<Key> identity_;
  PassedCheck<Mark> first_pass_;
  mutable std::mutex catching_up_;
};

class DecompressedSource final : public Filter<BlockSource> {
 public:
  DecompressedSource(const Compressed& stream, std::unique_ptr<Seeker> seeker, uint64_t size, bool has_crc,
                     Runtime& runtime)
      : Filter(stream.input, size, CachePolicy::kAlways, runtime),
        seeker_(std::move(seeker)),
        has_even_blocks_(stream.codec != Codec::kZstd),
        own_integrity_(has_crc && runtime.verify ? Integrity::kCrc32 : Integrity::kNone) {}

  Key identity() const override { return seeker_->identity(); }
  Integrity integrity() const override { return std::max(own_integrity_, input().integrity()); }
  Key KeyOf(const Block& block, const ReadOptions& options) const override {
    return seeker_->BlockKey(block.number, seeker_->index(options).at(block.number));
  }

 private:
  Block BlockAt(uint64_t offset) const override {
    if (has_even_blocks_) return FixedBlockAt(offset, kDecodedBlockSize);
    const Index& marks = seeker_->index({});
    const auto mark = std::ranges::upper_bound(marks, offset, {}, [](const Mark& one) { return one.extent.end(); });
    return {static_cast<uint64_t>(mark - marks.begin()), mark->extent};
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    return seeker_->Decode(block.number, options);
  }

  std::unique_ptr<Seeker> seeker_;
  bool has_even_blocks_;
  Integrity own_integrity_;
};

}  // namespace

SourcePtr Decompress(const Compressed& stream, Runtime& runtime, const ReadDeclaredSize& read_declared_size) {
  auto seeker = std::make_unique<Seeker>(stream, std::nullopt, runtime);
  const Index& index = seeker->index({}, read_declared_size);
  const uint64_t size = index.empty() ? 0 : index.back().extent.end();
  return std::make_shared<DecompressedSource>(stream, std::move(seeker), size, stream.codec == Codec::kGzip, runtime);
}

SourcePtr Inflate(SourcePtr input, uint64_t size, std::optional<uint32_t> crc, std::string what, Runtime& runtime) {
  const Compressed stream{std::move(input), Codec::kDeflate, std::move(what)};
  auto seeker = std::make_unique<Seeker>(stream, Expectation{size, crc}, runtime);
  return std::make_shared<DecompressedSource>(stream, std::move(seeker), size, crc.has_value(), runtime);
}

}  // namespace tensormount
