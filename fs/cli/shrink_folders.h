#pragma once

// The first stage of `shrink`: choosing folders, moving them into a store, and mounting them.

#include "cli/shrink_report.h"
#include "cli/shrink_session.h"

namespace tensormount {

// Manages the folders that one run of `shrink` works on. It records its actions and failures in `outcome`.
class ShrinkFolders {
 public:
  ShrinkFolders(const ShrinkArguments& arguments, const ShrinkSession& session, ShrinkOutcome& outcome)
      : arguments_(arguments), session_(session), outcome_(outcome) {}

  // Chooses the folders to move into a store for `path`. There are none if `path` is in a shrunk folder already.
  void ChooseFolders(const Path& path);
  // Maps each chosen folder to its store.
  const std::map<Path, store::Store>& chosen() const { return chosen_; }
  // Returns the store of the chosen folder that contains `path`, if there is one.
  std::optional<store::Store> ChosenStoreOf(const Path& path) const;

  // In a dry run, this only reports what it would move.
  void MoveChosenIntoStores();
  bool has_moved_any() const { return !new_folders_.empty(); }

  // Saves the folder's settings and mounts it. Earlier releases left symlinks in place of compressed files, and this
  // turns any such symlinks into shrunk files.
  //
  // Returns false if the folder cannot be mounted. In that case, any folder that this run moved into a store and has
  // not mounted is first moved back.
  bool MountWithLinksAsFiles(const store::FoundFolder& in, const store::Found& found);

 private:
  void MoveIntoStore(const Path& path, const store::Store& store);
  // Unmounts the folder, turns earlier releases' symlinks into shrunk files, and mounts it again. Returns whether it
  // ends up mounted.
  bool TurnLinksIntoFiles(const store::ShrunkFolder& folder, const store::Found& found);

  const ShrinkArguments& arguments_;
  const ShrinkSession& session_;
  ShrinkOutcome& outcome_;
  std::map<Path, store::Store> chosen_;
  std::set<store::ShrunkFolder> new_folders_;
};

}  // namespace tensormount
