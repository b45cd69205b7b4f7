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

// Facts that the files cannot prove, which the user may assert with the assume= option. Otherwise such cases are
// refused.
struct Assumptions {
  bool all_chunks = false;  // The chunks that an array lacks were left out by its writer, because they were zeros.
  bool all_ranks = false;   // A checkpoint that does not record its number of ranks has them all.
  bool edited = false;      // A download that no longer has its published hash was changed on purpose.
  bool one_save = false;    // A checkpoint's files are from one save, whatever their times suggest.
  bool right_base = false;  // An adapter fits the model, although it names a different base model.
  bool unchanging = false;  // A remote file will not change, although its server sends no ETag or Last-Modified.
};

// All that the library takes from the application. It keeps nothing global, and leaves the process's signals alone.
struct RuntimeOptions {
  CacheOptions cache;
  OpenFileOptions files;
  // Each thread holds a block or two on top of the cache's memory limit.
  unsigned threads = std::min(CoreCount(), 16U);
  // The number of read-ahead threads, if more than `threads`. Remote reads mostly wait, so more threads help.
  unsigned threads_ahead = 0;
  bool verify = true;
  // With `verify`, also checks the SHA-256 of a local pack's stored bytes, as is always done for a remote pack.
  bool verify_sha256 = false;
  Assumptions assume;
  // Warns when a read recovers from damage. Off for commands that report all damage themselves.
  bool warns_of_healing = true;
  std::stop_token stop;  // Ends every read and request with Cancelled.
  // Gets one printable line at a time, from any thread.
  std::function<void(Severity, std::string_view)> log = [](Severity, std::string_view) {};
  Wording wording = PlainWording;
};

class Runtime;
using RuntimePtr = std::shared_ptr<Runtime>;

// The caches, threads and open files that the sources of one task share. Code that keeps a Runtime beyond a call must
// hold shared_from_this().
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  // Dropping the result stops the background threads. Sources that are still alive go on working without them.
  static RuntimePtr Start(const RuntimeOptions& options = {});
  // A runtime with the same options that shares no blocks with this one or with the disk cache, so that it really reads
  // its sources. It runs every check if `verify` is true, and otherwise none.
  RuntimePtr StartIsolated(bool verify) const;
  // A runtime with no disk cache that logs nothing, for examining files that the user has not asked about.
  RuntimePtr StartQuiet() const;

  // How far ahead of a sequential reader to decode: work for every thread, but only a part of the memory tier.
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
