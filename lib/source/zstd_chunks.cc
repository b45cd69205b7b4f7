#include "source/zstd_chunks.h"

#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_getFrameHeader.
#include <zstd.h>

#include <list>

#include "source/block_source.h"
#include "source/decoder.h"

namespace tensormount {

// Holds the decoders that are paused in the middle of a chunk. Drops the least recently used to stay within
// `max_bytes`.
class ZstdChunks::IdleDecoders {
 public:
  explicit IdleDecoders(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  void Put(const Chunk* owner, std::unique_ptr<Decoder> decoder, uint64_t bytes) {
    std::list<Entry> dropped;  // Destroyed after the lock is released.
    const Lock lock(mutex_);
    entries_.push_front({owner, std::move(decoder), bytes});
    bytes_ += bytes;
    while (bytes_ > max_bytes_ && entries_.size() > 1) {
      bytes_ -= entries_.back().bytes;
      dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
    }
  }

  // Returns null if the chunk's decoder has been dropped.
  std::unique_ptr<Decoder> Take(const Chunk* owner) {
    const Lock lock(mutex_);
    const auto entry = std::ranges::find(entries_, owner, &Entry::owner);
    if (entry == entries_.end()) return nullptr;
    std::unique_ptr<Decoder> decoder = std::move(entry->decoder);
    bytes_ -= entry->bytes;
    entries_.erase(entry);
    return decoder;
  }

 private:
  struct Entry {
    const Chunk* owner;
    std::unique_ptr<Decoder> decoder;
    uint64_t bytes;
  };

  const uint64_t max_bytes_;
  Mutex mutex_;
  std::list<Entry> entries_ GUARDED_BY(mutex_);
  uint64_t bytes_ GUARDED_BY(mutex_) = 0;
};

class ZstdChunks::Chunk final : public Filter<BlockSource> {
 public:
  Chunk(SourcePtr stored, uint64_t size, std::string what, std::shared_ptr<IdleDecoders> idle, Runtime& runtime)
      : Filter(std::move(stored), size, CachePolicy::kAlways, runtime),
        what_(std::move(what)),
        idle_(std::move(idle)) {}
  ~Chunk() override { idle_->Take(this); }

  Key identity() const override {
    return identity_.Get([&] { return MakeKey("zstd chunk", input().identity(), size(), runtime().verify); });
  }

 private:
  // Blocks are small because one read may need a block from hundreds of chunks at once. That happens when a tensor is
  // split into chunks by column, since every row then crosses all of the chunks.
  static constexpr uint64_t kBlockBytes = 256 * kKiB;
  static constexpr uint64_t kDecoderBytesBesideWindow = 768 * kKiB;

  Block BlockAt(uint64_t offset) const override { return FixedBlockAt(offset, kBlockBytes); }
  Block BlockNumbered(uint64_t number) const { return BlockAt(number * kBlockBytes); }
  uint64_t block_count() const { return DivideUp(size(), kBlockBytes); }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const Lock lock(decoding_);
    if (failure_) std::rethrow_exception(failure_);
    try {
      return DecodeLocked(block, options);
    } catch (const Error& failure) {
      failure.RethrowUnless({kCorrupt, kMalformed});
      // Remember the failure, or each later block would decode up to the same damage again.
      failure_ = std::current_exception();
      throw;
    }
  }

  Bytes DecodeLocked(const Block& block, const ReadOptions& options) const REQUIRES(decoding_) {
    if (const auto passed = passed_.find(block.number); passed != passed_.end()) {
      if (const std::shared_ptr<const Bytes> bytes = passed->second.lock()) return *bytes;
    }
    if (block_count() == 1) return Next(*Start(options), block, options);
    if (is_in_scratch_) return runtime().scratch.Get(KeyOf(block, options)).value();

    std::unique_ptr<Decoder> decoder = idle_->Take(this);
    if (next_ == 0) {
      const ZSTD_frameHeader header = ReadHeader(options);
      window_bytes_ = header.windowSize;
      // A frame's checksum comes at its end, so no block can be served verified until the whole frame is decoded. If
      // there is a checksum to verify, leave `decoder` null. DecodeIntoScratch, below, then decodes the whole frame.
      if (header.checksumFlag == 0 || !runtime().verify) decoder = Start(options);
    }
    if (decoder && block.number >= next_) return Advance(std::move(decoder), block, options);
    DecodeIntoScratch(options);
    return runtime().scratch.Get(KeyOf(block, options)).value();
  }

  // Decodes forward to block `wanted`. The blocks on the way are cached, because parallel readers arrive out of order
  // and will probably ask for them soon.
  Bytes Advance(std::unique_ptr<Decoder> decoder, const Block& wanted, const ReadOptions& options) const
      REQUIRES(decoding_) {
    std::erase_if(passed_, [](const auto& passed) { return passed.second.expired(); });
    for (; next_ < wanted.number; ++next_) {
      const Block block = BlockNumbered(next_);
      const auto bytes = std::make_shared<const Bytes>(Next(*decoder, block, options));
      passed_[next_] = bytes;
      runtime().cache.Put(KeyOf(block, options), PolicyFor(options), Bytes({bytes, bytes->data()}, bytes->size()));
    }
    Bytes bytes = Next(*decoder, wanted, options);
    ++next_;
    if (next_ < block_count()) idle_->Put(this, std::move(decoder), window_bytes_ + kDecoderBytesBesideWindow);
    return bytes;
  }

  void DecodeIntoScratch(const ReadOptions& options) const REQUIRES(decoding_) {
    const std::unique_ptr<Decoder> decoder = Start(options);
    for (uint64_t number = 0; number < block_count(); ++number) {
      const Block block = BlockNumbered(number);
      runtime().scratch.Put(KeyOf(block, options), Next(*decoder, block, options).span());
    }
    is_in_scratch_ = true;
  }

  // Returns the frame header, or all zeros if the header is invalid. The decoder will report that error later.
  ZSTD_frameHeader ReadHeader(const ReadOptions& options) const {
    const Bytes start = input().Read(Extent{0, ZSTD_FRAMEHEADERSIZE_MAX}.Overlap({0, input().size()}), options);
    ZSTD_frameHeader header{};
    return ZSTD_getFrameHeader(&header, start.data(), start.size()) == 0 ? header : ZSTD_frameHeader{};
  }

  // The decoder will go on to serve other readers, so it does not get this reader's stop token.
  std::unique_ptr<Decoder> Start(const ReadOptions& options) const {
    return Decoder::Open({shared_input(), Codec::kZstd, what_}, 0, {}, runtime().verify,
                         {.bypass_cache = options.bypass_cache, .is_salvage = options.is_salvage});
  }

  Bytes Next(Decoder& decoder, const Block& block, const ReadOptions& options) const {
    if (options.stop.stop_requested()) throw Cancelled();
    if (!options.bypass_cache)
      input().Prefetch(Extent{decoder.input_offset(), runtime().lookahead()}.Overlap({0, input().size()}));
    Buffer bytes(block.extent.size);
    if (decoder.Decode(bytes.span()) != bytes.size()) Fail("is shorter than its recorded size");
    std::array<uint8_t, 1> surplus{};
    if (block.extent.end() == size() && decoder.Decode(surplus) > 0) Fail("is longer than its recorded size");
    return std::move(bytes).Share();
  }

  [[noreturn]] void Fail(const std::string& cause) const {
    throw Error(kCorrupt, name(), what_ + " " + cause, kFetchAgain);
  }

  const std::string what_;
  const std::shared_ptr<IdleDecoders> idle_;
  Once<Key> identity_;
  mutable Mutex decoding_;
  mutable uint64_t next_ GUARDED_BY(decoding_) = 0;  // The number of the block that the idle decoder will produce next.
  mutable uint64_t window_bytes_ GUARDED_BY(decoding_) = 0;
  mutable bool is_in_scratch_ GUARDED_BY(decoding_) = false;
  mutable std::exception_ptr failure_ GUARDED_BY(decoding_);
  // The blocks that Advance has put in the cache, by number. A thread may miss the cache just before Advance adds the
  // block. That thread then finds the block here, and does not decode the chunk again.
  mutable std::map<uint64_t, std::weak_ptr<const Bytes>> passed_ GUARDED_BY(decoding_);
};

ZstdChunks::ZstdChunks(Runtime& runtime, uint64_t decoder_bytes)
    : runtime_(runtime.shared_from_this()), idle_(std::make_shared<IdleDecoders>(decoder_bytes)) {}

SourcePtr ZstdChunks::Open(SourcePtr stored, uint64_t size, std::string what) const {
  return std::make_shared<Chunk>(std::move(stored), size, std::move(what), idle_, *runtime_);
}

}  // namespace tensormount
