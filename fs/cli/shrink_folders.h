#pragma once

// The first stage of `shrink`: choosing folders, moving them into a store, and mounting them.

#include "cli/shrink_report.h"
#include "cli/shrink_session.h"

namespace tensormount {

// The folders that one run of `shrink` works on. It adds what it has done, and its failures, to `outcome`.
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

  // Saves the folder's settings, mounts it, and turns its legacy symlinks into shrunk files. Returns false if it cannot
  // be mounted, after moving back the unmounted folders that this run had moved into a store.
  bool MountWithLinksAsFiles(const store::FoundFolder& in, const store::Found& found);

 private:
  void MoveIntoStore(const Path& path, const store::Store& store);
  // Returns whether the folder is still mounted.
  bool TurnLinksIntoFiles(const store::ShrunkFolder& folder, const store::Found& found);

  const ShrinkArguments& arguments_;
  const ShrinkSession& session_;
  ShrinkOutcome& outcome_;
  std::map<Path, store::Store> chosen_;
  std::set<store::ShrunkFolder> new_folders_;
};

}  // namespace tensormount
