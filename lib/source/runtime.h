#pragma once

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

// What the user vouches for where the files cannot tell. Without it, such a case is refused.
struct Assumptions {
  bool all_chunks = false;  // The chunks that an array lacks were left out by its writer, because they were zeros.
  bool all_ranks = false;   // A checkpoint that does not record its number of ranks has them all.
  bool edited = false;      // A download that no longer has its published hash was changed on purpose.
  bool one_save = false;    // A checkpoint's files are from one save, whatever their times suggest.
  bool right_base = false;  // An adapter fits the model, although it names another.
  bool unchanging = false;  // A file stays as it is on a server that would not show a change.
};

// All that the library takes from the application. It keeps nothing global, and leaves the process's signals alone.
struct RuntimeOptions {
  CacheOptions cache;
  OpenFileOptions files;
  unsigned threads = std::min(CoreCount(), 16U);  // Each holds a block or two outside the cache's memory.
  unsigned threads_ahead = 0;                     // That read ahead, if more than those: for a server they mostly wait.
  bool verify = true;
  bool verify_sha256 = false;  // With that, a local pack's stored bytes are checked too, as a server's always are.
  Assumptions assume;
  bool warns_of_healing = true;  // Not for work that reports all damage itself.
  std::stop_token stop;          // Ends every read and request with Cancelled.
  // Gets one printable line at a time, from any thread.
  std::function<void(Severity, std::string_view)> log = [](Severity, std::string_view) {};
  Wording wording = PlainWording;
};

class Runtime;
using RuntimePtr = std::shared_ptr<Runtime>;

// What the sources of one piece of work share. Whatever keeps it beyond a call holds shared_from_this().
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  // Dropping the result ends the background threads. Sources that are still about go on working without them.
  static RuntimePtr Start(const RuntimeOptions& options = {});
  // One like this that shares no block with it or with the disk cache, so that it really reads what it is given. It
  // makes every check, or none.
  RuntimePtr StartIsolated(bool verify) const;
  // One with no disk cache that logs nothing, for a look at files which the user has not asked about.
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
