#pragma once

#include <functional>
#include <string>
#include <vector>

#include "open/opened.h"
#include "options/settings.h"
#include "source/stream.h"
#include "tree/open_tree.h"

namespace tensormount {

// SOURCE and its -o, as they were typed.
struct SourceArgument {
  std::string text;
  std::vector<std::string> option_lists;

  // For messages and the mount table.
  std::string shown() const;
};

// What a command wants of its source, which decides how far it trusts and fills the cache.
enum class Purpose {
  kServe,        // For a long time.
  kRead,         // Once.
  kCopy,         // Once, into something that must not mix two states of the source.
  kCompare,      // The source's own bytes, and never the cache's.
  kVouch,        // The same, and checked whatever -o says.
  kFillCache,    // With all of it.
  kLookAtCache,  // Without changing that.
};

Path CacheFolderOf(const Settings& settings);
RuntimeOptions RuntimeFor(Purpose purpose, const Settings& settings);

// For work whose steps each know only their own size.
struct Workload {
  uint64_t bytes = 0;
  unsigned passes = 1;
};

// One SOURCE, in use by a command.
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
  // The same as Open, but throws if there is no model, and warns of what it has skipped.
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

// One line that counts what was skipped, with an example.
void WarnOfSkipped(const std::string& file, std::span<const Skipped> skipped);
void WarnOfSkipped(const Opened& opened);

// If its tensors are codes and scales, warns that `what` those, and returns the scheme. Otherwise returns nothing.
std::string NoteCodes(const Opened& opened, const Runtime& runtime, std::string_view what);

// The indexes of the tensors that match, in natural order.
std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob);

}  // namespace tensormount
