#pragma once

#include <atomic>
#include <functional>

#include "source/source.h"

namespace tensormount {

using Sink = std::function<void(ByteSpan)>;

// Hands all of `source` to `sink`, in order, on this thread.
void Stream(const Source& source, const ReadOptions& options, const Sink& sink);

Digest Sha256Of(const Source& source, const ReadOptions& options = {});
uint32_t Crc32Of(const Source& source, const ReadOptions& options = {}, uint32_t crc = 0);

// Long work on behalf of a command: how to read, on how many threads, and how far it has come.
struct Job {
  ReadOptions read;
  unsigned threads = 1;
  std::atomic<uint64_t> total_bytes = 0;
  std::atomic<uint64_t> done_bytes = 0;

  // Reads `source` a step at a time on all threads. `work` runs in parallel, and what it returns runs in order.
  void Map(const Source& source, uint64_t step, const std::function<std::function<void()>(Extent, Bytes)>& work);
  // Hands all of `source` to `sink`, in order, decoding on all threads.
  void Stream(const Source& source, const Sink& sink);
  Digest Sha256Of(const Source& source);
};

}  // namespace tensormount
