#pragma once

// What `shrink`, `restore` and the `store` commands share.

#include "base/json.h"
#include "cli/command.h"
#include "store/walk.h"

// What the commands that work on a store have in common.
namespace tensormount {

struct StoreArgument {
  // The store that --store names, or else all of the user's stores.
  std::vector<store::Store> stores() const;
  Settings settings() const;
  // The session reads packs from the disk and not the cache, with every check.
  Session StartSession() const;
  // `words` as the user would type them for this store, in backquotes.
  std::string CommandText(const std::string& words) const;

  std::string folder;
  std::vector<std::string> option_lists;
};

void AddStore(CLI::App& command, StoreArgument& store);
void AddPaths(CLI::App& command, std::vector<std::string>& paths);
Action DeclareWithStore(CLI::App& command, std::function<ExitStatus(const StoreArgument&)> run);

// Runs `work` on each store, and logs what it throws. Returns the worst status.
ExitStatus ForEachStore(const StoreArgument& argument, const std::function<ExitStatus(const store::Store&)>& work);
std::vector<store::ShrunkFolder> FoldersInUse(const store::Store& store);

// Relative to the current folder or to the user's home, where that is shorter.
std::string ShortPath(const Path& path);
// Logs each, and returns the worst status.
ExitStatus ReportFailures(const store::Problems& problems);
std::string MessageOf(const store::Failure& failure);
void AddProblems(const store::Problems& problems, Json& json);

}  // namespace tensormount
