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

  // Returns `text` with any URL credentials removed, for use in messages and the mount table.
  std::string shown() const;
};

// Why a command reads its source. The purpose decides whether the command may read from the disk cache, and what it
// adds to the cache.
enum class Purpose {
  kServe,        // A mount, which reads for a long time.
  kRead,         // Reads the source once.
  kCopy,         // Copies the source to an output, and fails if the source changes meanwhile.
  kCompare,      // Always reads the source itself, and never the disk cache.
  kCheck,        // Like kCompare, and verifies every checksum even with -o verify=off.
  kFillCache,    // Adds every block to the cache.
  kLookAtCache,  // Leaves the cache unchanged.
};

Path CacheFolderOf(const Settings& settings);
RuntimeOptions RuntimeFor(Purpose purpose, const Settings& settings);

// The total size of a job, for progress reports. Pass a Workload to RunJob if the job has several steps, because no
// single step knows the total.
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
  // Like Open, but throws if no model could be read. Also warns if the model's files hold data that tensormount cannot
  // present as tensors.
  OpenedPtr OpenTensors() const;
  // Returns the node at `path`. Throws if there is none, or if the node is the directory of a model that failed to
  // open.
  Node FindInTree(const OpenedTree& tree, const std::string& path) const;
  // Throws if the user gave -o collection, which opens several models.
  void RequireNoCollection() const;

  // Runs `work` and shows its progress. Meanwhile a signal such as SIGINT does not kill the process. The signal cancels
  // `work` instead, which lets `work` clean up.
  void RunJob(const std::string& verb, const std::function<void(Job&)>& work, const Workload& known = {}) const;

 private:
  std::string source_;
  Settings settings_;
  RuntimePtr runtime_;
};

// Logs one warning about the items in a model's files that are not served as tensors. It gives their number and an
// example.
void WarnOfSkipped(const std::string& file, std::span<const Skipped> skipped);
void WarnOfSkipped(const Opened& opened);

// Warns if the model's tensors hold quantised values and scales instead of weights. The warning includes `what`, as in
// "this compares" + " quantised values and scales". Returns the name of the quantisation scheme, or an empty string if
// there was no warning.
std::string WarnIfQuantised(const Opened& opened, const Runtime& runtime, std::string_view what);

// Returns the indexes of the tensors that match `glob`, sorted by name with layer 2 before layer 10. Throws if none
// match.
std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob);

}  // namespace tensormount
