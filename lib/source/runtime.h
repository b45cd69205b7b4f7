#pragma once

// The library's options, and the state that the sources of one task share.

#include <functional>
#include <memory>
#include <stop_token>

#include "base/error.h"
#include "base/processors.h"
#include "base/threads.h"
#include "cache/block_cache.h"
#include "cache/counters.h"
#include "source/open_files.h"
#include "source/scratch.h"

namespace tensormount {

enum class Severity { kNote, kWarning };

// Facts that the files cannot prove, which the user may assert with the assume= option. An operation that depends on
// such a fact is refused unless the user asserts it.
struct Assumptions {
  bool all_chunks = false;  // An array's missing chunks are not lost. The writer skipped them for being all zeros.
  bool all_ranks = false;   // No rank is missing from a checkpoint that does not record its number of ranks.
  bool edited = false;      // A download that no longer has its published hash was changed on purpose.
  bool one_save = false;    // A checkpoint's files were saved together, whatever their timestamps suggest.
  bool right_base = false;  // An adapter fits the model, although it names a different base model.
  bool unchanging = false;  // A remote file will not change, although its server sends no ETag or Last-Modified.
};

// The settings that the application gives the library. The library has no global state, and does not change the
// process's signal handling.
struct RuntimeOptions {
  CacheOptions cache;
  OpenFileOptions files;
  // The number of compute threads. Each holds a block or two of memory, in addition to the cache's memory limit.
  unsigned threads = std::min(CoreCount(), 16U);
  // The number of read-ahead threads. A value below `threads` is raised to it. Remote reads mostly wait for the
  // network, so they benefit from more threads.
  unsigned threads_ahead = 0;
  bool verify = true;
  // If `verify` is set too, checks the SHA-256 of the bytes stored in local packs. Remote packs always get this check.
  bool verify_sha256 = false;
  Assumptions assume;
  // Warns when a read recovers from damage. Off for commands that report all damage themselves.
  bool warns_of_healing = true;
  std::stop_token stop;  // A stop request makes every read and network request throw Cancelled.
  // Receives log messages, one printable line at a time. Any thread may call it.
  std::function<void(Severity, std::string_view)> log = [](Severity, std::string_view) {};
  Wording wording = PlainWording;
};

class Runtime;
using RuntimePtr = std::shared_ptr<Runtime>;

// The caches, threads and open files that a group of Source objects share, such as all the sources of one command. A
// function that receives a `Runtime&` must use shared_from_this() to keep the runtime after it returns.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  // Releasing the returned pointer stops the background threads. Sources that are still alive keep working, but without
  // read-ahead.
  static RuntimePtr Start(const RuntimeOptions& options = {});
  // Starts a runtime with the same options, but with an empty memory cache and no disk cache, so that it really reads
  // its sources. It verifies every checksum if `verify` is true, and none if it is false.
  RuntimePtr StartIsolated(bool verify) const;
  // Starts a runtime that has no disk cache and logs nothing, for examining files that the user has not asked about.
  RuntimePtr StartQuiet() const;

  // How many bytes to decode ahead of a sequential reader: enough to keep every read-ahead thread busy, but at most a
  // quarter of the memory cache.
  uint64_t lookahead() const { return std::min<uint64_t>(4 * kMiB * threads_ahead, cache.memory_bytes() / 4); }
  void Note(std::string_view message) const;
  void Warn(std::string_view message) const;
  std::string Explain(const std::exception& failure) const { return tensormount::Explain(failure, options.wording); }

  const RuntimeOptions options;
  const bool verify = options.verify;
  const unsigned threads = options.threads;
  const unsigned threads_ahead = std::max(threads, options.threads_ahead);
  Counters counters;
  BlockCache cache{options.cache, counters};
  OpenFiles files{options.files};
  Scratch scratch;
  BackgroundPool background{threads_ahead};

 private:
  explicit Runtime(RuntimeOptions given) : options(std::move(given)) {}
};

}  // namespace tensormount
