#pragma once

// The arguments of the `shrink` command, and its steps that find and sample files.

#include "cli/store_command.h"
#include "store/survey.h"

namespace tensormount {

struct ShrinkArguments {
  std::vector<std::string> paths;
  StoreArgument store;
  std::optional<uint32_t> after_seconds;
  bool once = false;
  std::vector<std::string> exclude;
  std::optional<uint32_t> parity;
  bool dry_run = false;
  bool json = false;
};

// Applies the command line to a folder's settings. A setting that the command line does not give keeps its value.
store::FolderSettings WithArguments(store::FolderSettings settings, const ShrinkArguments& arguments);

// The session of one run of `shrink`. The arguments must outlive it.
class ShrinkSession : public Session {
 public:
  explicit ShrinkSession(const ShrinkArguments& arguments);

  // The store that --store or the environment names, or an empty path.
  const Path& named_store() const { return named_store_; }

  // Finds the files under `paths`. Marks a file as not to be shrunk if it matches an --exclude pattern. Patterns that
  // an earlier `shrink` saved for the folder also count.
  store::Found Find(std::span<const std::string> paths) const;
  // Samples the files, to plan how they would be shrunk into `store`.
  store::Survey Sample(store::Found found, const store::Store& store) const;

 private:
  const ShrinkArguments& arguments_;
  const Path named_store_;
};

}  // namespace tensormount
