#pragma once

// Streaming decompression of gzip, zlib, deflate and zstd.

#include <memory>
#include <string>

#include "source/source.h"

namespace tensormount {

enum class Codec { kDeflate, kZlib, kGzip, kZstd };

inline constexpr uint64_t kBestDeflateRatio = 1032;

// A compressed stream, and what an error calls it.
struct Compressed {
  SourcePtr input;
  Codec codec;
  std::string what;
};

// Decompresses front to back, for one thread. Wrong bytes are kCorrupt, and a stream cut short is kMalformed.
class Decoder {
 public:
  // What a new decoder needs, besides input_offset(), to resume from this decoder's position.
  enum class Resumption : uint64_t { kNothing, kState, kImpossible };

  // `state` is from State(), or empty where none is needed. Without `verify`, checksums in the stream are ignored.
  static std::unique_ptr<Decoder> Open(const Compressed& stream, uint64_t input_offset, ByteSpan state, bool verify,
                                       const ReadOptions& options);
  // Changes whenever a saved State() could mean something else.
  static uint64_t StateVersion();

  virtual ~Decoder() = default;

  // Returns the number of bytes written, or 0 at the end. For zstd it stops at the first frame end after 1 MiB.
  virtual size_t Decode(MutableByteSpan out) = 0;
  virtual Resumption resumption() const = 0;
  virtual Bytes State() const { return {}; }
  uint64_t input_offset() const { return offset_; }

 protected:
  Decoder(Compressed stream, uint64_t input_offset, ReadOptions options)
      : stream_(std::move(stream)), options_(std::move(options)), offset_(input_offset) {}

  // The next unconsumed input: `at_least` bytes or more, unless the input ends first.
  ByteSpan Input(size_t at_least = 1);
  void Consume(size_t size);
  Codec codec() const { return stream_.codec; }
  [[noreturn]] void Fail(ErrorKind kind, std::string_view cause, std::string_view remedy) const;
  [[noreturn]] void FailDamaged(std::string_view cause) const;
  [[noreturn]] void FailTruncated() const;

 private:
  Compressed stream_;
  ReadOptions options_;
  uint64_t offset_;
  Bytes pending_;
  uint64_t read_size_ = 4 * kKiB;  // Starts small and grows, so that peeking at the start reads little.
};

// Up to `size` bytes from the start, unchecked: enough to tell what is inside without a pass over all of it.
Bytes Peek(const Compressed& stream, size_t size);

}  // namespace tensormount
