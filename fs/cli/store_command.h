#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "daemon/user_service.h"
#include "store/walk.h"

// What the commands that work on a store have in common.
namespace tensormount {

struct StoreArgument {
  store::Store store() const { return store::Store(folder.empty() ? store::Store::DefaultFolder() : Path(folder)); }
  Settings settings() const { return ParseSettings(option_lists, ""); }
  // It reads packs from the disk, checked.
  Session StartSession() const;
  // `words` as the user would type them for this store, in backquotes.
  std::string CommandText(const std::string& words) const;

  std::string folder;
  std::vector<std::string> option_lists;
};

void AddStore(CLI::App& command, StoreArgument& store);
void AddPaths(CLI::App& command, std::vector<std::string>& paths);

bool IsMounted(const store::Store& store);
// Mounts it unless it is, by running `store mount`. Returns how that ended, having let it say why.
ExitStatus EnsureMounted(const StoreArgument& argument);
UserService ServiceOf(const store::Store& store);

// Relative to the current folder or to the user's home, where that is shorter.
std::string ShortPath(const Path& path);
// Logs each, and returns the worst status.
ExitStatus ReportFailures(const store::Omissions& omissions);
void AddOmissions(const store::Omissions& omissions, Json& json);

}  // namespace tensormount
