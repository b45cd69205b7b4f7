#pragma once

// Opens the SOURCE of a command, with its options, caches and progress.

#include <functional>
#include <string>
#include <vector>

#include "open/opened.h"
#include "options/settings.h"
#include "source/stream.h"
#include "tree/open_tree.h"

namespace tensormount {

// The SOURCE argument and the -o options, as the user typed them.
struct SourceArgument {
  std::string text;
  std::vector<std::string> option_lists;

  // The source without a URL's credentials, for messages and the mount table.
  std::string shown() const;
};

// Why a command reads its source. That decides whether it may read from the disk cache, and what it adds to the cache.
enum class Purpose {
  kServe,        // A mount, which reads for a long time.
  kRead,         // Reads the source once.
  kCopy,         // Reads it once into an output, and fails if the source changes meanwhile.
  kCompare,      // Reads the source's own bytes, never the cache's.
  kCheck,        // Like kCompare, and makes every check even with verify=off.
  kFillCache,    // Adds every block to the cache.
  kLookAtCache,  // Leaves the cache unchanged.
};

Path CacheFolderOf(const Settings& settings);
RuntimeOptions RuntimeFor(Purpose purpose, const Settings& settings);

// The size of a whole job, for progress reports. Give it if the job's steps would each report only their own size.
struct Workload {
  uint64_t bytes = 0;
  unsigned passes = 1;  // How many times the job goes over each byte.
};

// A command's SOURCE, with the settings and the runtime for reading it.
class Session {
 public:
  Session(const SourceArgument& source, Purpose purpose);
  Session(std::string source, Settings settings, const RuntimeOptions& options);

  Settings& settings() { return settings_; }
  Runtime& runtime() const { return *runtime_; }
  const RuntimePtr& shared_runtime() const { return runtime_; }

  // These show progress if they take a while.
  OpenedPtr Open() const;
  OpenedTree OpenTree() const;
  // Like Open, but throws if there is no model, and warns about skipped items.
  OpenedPtr OpenTensors() const;
  // Throws if there is no such path, or it stands for a model that did not open.
  Node FindInTree(const OpenedTree& tree, const std::string& path) const;
  // Throws if -o asks for more than one model.
  void RequireNoCollection() const;

  // Runs `work` with progress shown, and with signals cancelling it so that it can clean up.
  void RunJob(const std::string& verb, const std::function<void(Job&)>& work, const Workload& known = {}) const;

 private:
  std::string source_;
  Settings settings_;
  RuntimePtr runtime_;
};

// Warns in one line of how many items were skipped, with an example.
void WarnOfSkipped(const std::string& file, std::span<const Skipped> skipped);
void WarnOfSkipped(const Opened& opened);

// If the tensors are quantised values and scales, and not weights, warns of that in a sentence that contains `what`,
// and returns the name of the quantisation. Otherwise returns an empty string.
std::string WarnIfQuantised(const Opened& opened, const Runtime& runtime, std::string_view what);

// The indexes of the tensors that match, in natural order. Throws if the glob matches nothing.
std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob);

}  // namespace tensormount
