#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/file.h"

namespace tensormount {

struct Destination {
  Path path;
  bool force = false;         // Files that exist may be replaced...
  std::vector<Path> sources;  // ...except these.
};

// Output that appears whole or not at all. It is written in a hidden folder beside the destination, which the
// destructor removes, as does the next attempt after a kill.
class StagedOutput {
 public:
  // Fails at once if the destination is taken.
  explicit StagedOutput(Destination destination);
  ~StagedOutput();
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;

  // The destination's own name.
  const std::string& name() const { return name_; }
  // Where files are until Commit, with kStagedName in place of name().
  static constexpr std::string_view kStagedName = "unfinished";
  const Path& folder() const { return staging_; }

  // `relative` starts with name(), and goes on with a suffix for a sibling or "/..." inside a folder. Thread-safe.
  File Create(const std::string& relative) const;
  void CreateFolder(const std::string& relative) const;
  void Rename(const std::string& relative, const std::string& suffix) const;

  // Syncs everything and moves it into place, name() last. A folder is merged into one that exists.
  void Commit() const;

 private:
  struct Move {
    Path from;
    Path to;
  };
  Path Staged(const std::string& relative) const;
  void RequireReplaceable(const Path& existing) const;
  void PlanMoves(const Move& move, std::vector<Move>& moves) const;

  Destination destination_;
  std::set<std::pair<dev_t, ino_t>> sources_;
  std::string name_;
  Path staging_;
  File lock_;
};

}  // namespace tensormount
