#pragma once

// Reads or hashes a whole source in order, on one thread or many.

#include <atomic>
#include <functional>

#include "source/source.h"

namespace tensormount {

using Sink = std::function<void(ByteSpan)>;

// Hands all of `source` to `sink`, in order, on this thread.
void Stream(const Source& source, const ReadOptions& options, const Sink& sink);

Digest Sha256Of(const Source& source, const ReadOptions& options = {});
uint32_t Crc32Of(const Source& source, const ReadOptions& options = {}, uint32_t crc = 0);

// A long-running task of a command: its read options, thread count and progress.
struct Job {
  ReadOptions read;
  unsigned threads = 1;
  std::atomic<uint64_t> total_bytes = 0;
  std::atomic<uint64_t> done_bytes = 0;

  // Reads `source` in ranges of `step` bytes, and calls `work` on the ranges in parallel. Each call returns a follow-up
  // function, and those functions run in the order of the ranges.
  void Map(const Source& source, uint64_t step, const std::function<std::function<void()>(Extent, Bytes)>& work);
  // Hands all of `source` to `sink`, in order, decoding on all threads.
  void Stream(const Source& source, const Sink& sink);
  Digest Sha256Of(const Source& source);
};

}  // namespace tensormount
