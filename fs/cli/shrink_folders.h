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

  // Decides which folders must move into a store so that the files under `path` can be shrunk. Chooses nothing if an
  // earlier run has already moved a folder that contains `path`.
  void ChooseFolders(const Path& path);
  // The folders that ChooseFolders has picked, each with its destination store.
  const std::map<Path, store::Store>& chosen() const { return chosen_; }
  // Returns the store of the chosen folder that contains `path`, if there is one.
  std::optional<store::Store> ChosenStoreOf(const Path& path) const;

  // Moves each folder in chosen() into its store. A dry run only reports the moves.
  void MoveChosenIntoStores();
  bool has_moved_any() const { return !new_folders_.empty(); }

  // Saves the folder's settings and mounts it. Earlier tensormount releases replaced each compressed file with a
  // symlink. This function converts those symlinks to shrunk files.
  //
  // Returns false if the folder cannot be mounted. Before returning false, it undoes this run's moves into the store,
  // except for folders that are already mounted or hold shrunk files.
  bool MountWithLinksAsFiles(const store::FoundFolder& in, const store::Found& found);

 private:
  void MoveIntoStore(const Path& path, const store::Store& store);
  // Earlier tensormount releases replaced each compressed file with a symlink. This function unmounts the folder,
  // converts those symlinks to shrunk files, and mounts the folder again. Returns whether the folder ends up mounted.
  bool TurnLinksIntoFiles(const store::ShrunkFolder& folder, const store::Found& found);

  const ShrinkArguments& arguments_;
  const ShrinkSession& session_;
  ShrinkOutcome& outcome_;
  std::map<Path, store::Store> chosen_;
  std::set<store::ShrunkFolder> new_folders_;
};

}  // namespace tensormount
