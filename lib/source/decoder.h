#pragma once

// Streaming decompression of gzip, zlib, deflate and zstd.

#include <memory>
#include <string>

#include "source/source.h"

namespace tensormount {

enum class Codec { kDeflate, kZlib, kGzip, kZstd };

inline constexpr uint64_t kBestDeflateRatio = 1032;

// A compressed stream. `what` is its name in error messages.
struct Compressed {
  SourcePtr input;
  Codec codec;
  std::string what;
};

// Decompresses a stream from front to back. Not thread-safe. Throws kCorrupt for damaged data, and kMalformed for a
// truncated stream.
class Decoder {
 public:
  // What a new decoder needs, besides input_offset(), to resume from this decoder's position.
  enum class Resumption : uint64_t { kNothing, kState, kImpossible };

  // Starts decoding at `input_offset`. `state` is an earlier decoder's State(), or is empty if resuming needs no state.
  // If `verify` is false, the stream's checksums are ignored.
  static std::unique_ptr<Decoder> Open(const Compressed& stream, uint64_t input_offset, ByteSpan state, bool verify,
                                       const ReadOptions& options);
  // Identifies the memory layout of State(), so that a state saved by an incompatible build is not reused.
  static uint64_t StateVersion();

  virtual ~Decoder() = default;

  // Returns the number of bytes written, or 0 at the end. A zstd decoder returns early at the first frame boundary
  // after 1 MiB of output.
  virtual size_t Decode(MutableByteSpan out) = 0;
  virtual Resumption resumption() const = 0;
  virtual Bytes State() const { return {}; }
  uint64_t input_offset() const { return offset_; }

 protected:
  Decoder(Compressed stream, uint64_t input_offset, ReadOptions options)
      : stream_(std::move(stream)), options_(std::move(options)), offset_(input_offset) {}

  // Returns the next unconsumed input: `at_least` bytes or more, unless the input ends first.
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

// Decompresses up to `size` bytes from the start, without verifying checksums. This is a cheap way to detect what the
// stream contains.
Bytes Peek(const Compressed& stream, size_t size);

}  // namespace tensormount
