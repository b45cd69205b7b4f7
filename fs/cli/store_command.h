#pragma once

// Arguments and reporting that `shrink`, `restore` and the `store` commands share.

#include "base/json.h"
#include "cli/command.h"
#include "store/find_files.h"

namespace tensormount {

// The --store and -o options.
struct StoreArgument {
  // The store that --store or TENSORMOUNT_STORE names, or else all of the user's stores.
  std::vector<store::Store> stores() const;
  Settings settings() const;
  // Starts a session that verifies every checksum, and reads the packs themselves instead of the disk cache.
  Session StartSession() const;
  // Returns "`tensormount WORDS`" for use in a message, with --store added if the user gave it.
  std::string CommandText(const std::string& words) const;

  std::string folder;
  std::vector<std::string> option_lists;
};

void AddStore(CLI::App& command, StoreArgument& store);
void AddPaths(CLI::App& command, std::vector<std::string>& paths);
Action DeclareWithStore(CLI::App& command, std::function<ExitStatus(const StoreArgument&)> run);

// Runs `work` on each store, and logs any Error that it throws. Returns the worst exit status.
ExitStatus ForEachStore(const StoreArgument& argument, const std::function<ExitStatus(const store::Store&)>& work);
std::vector<store::ShrunkFolder> FoldersInUse(const store::Store& store);

// Abbreviates a path for display, if it is inside the working directory or the user's home.
std::string ShortPath(const Path& path);
// Logs each failure, and returns the worst exit status.
ExitStatus ReportFailures(const store::Problems& problems);
std::string MessageOf(const store::Failure& failure);
void AddProblems(const store::Problems& problems, Json& json);

}  // namespace tensormount
