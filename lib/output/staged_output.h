#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "base/attributes.h"
#include "output/merge.h"
#include "output/staging_folder.h"
#include "source/runtime.h"

namespace tensormount {

struct Destination {
  Path path;
  bool force = false;             // Files that exist may be replaced, unless the runtime is reading them.
  Attributes attributes;          // Of the source. Whoever cannot read that cannot read the output.
  std::set<FileId> copied_whole;  // Sources that may be replaced after all, since the output holds all that they do.
};

// Output that appears whole or not at all, and only if its sources have not changed meanwhile. For one thread.
class StagedOutput {
 public:
  // Whether a file is left from earlier output that this replaces. It is asked of those in a folder that is written,
  // and of those beside a file.
  using Supersedes = std::function<bool(const Path&)>;

  // A file being written. A failure to close it fails the commit.
  class NewFile : public File {
   public:
    NewFile(File file, const StagedOutput& output) : File(std::move(file)), output_(output) {}
    NewFile(NewFile&&) = default;
    ~NewFile();

   private:
    const StagedOutput& output_;
  };

  // Fails at once if the destination is taken.
  StagedOutput(Destination destination, Runtime& runtime, Supersedes supersedes = nullptr);

  // Where output to `destination` is staged.
  static Path StagingFor(const Path& destination);

  const Path& destination() const { return destination_.path; }
  // Its own name.
  const std::string& name() const { return name_; }
  // Where files are until Commit, with StagingFolder::kNew in place of name().
  const Path& folder() const { return staging_.path(); }

  // `relative` starts with name(), and goes on with a suffix for a sibling or "/..." inside a folder. `attributes` are
  // those of its own source, where that is more private than the rest.
  NewFile Create(const std::string& relative, const Attributes& attributes = {}) const;
  void CreateFolder(const std::string& relative, const Attributes& attributes = {}) const;
  NewFile Reopen(const std::string& relative) const;
  // Makes `relative` a hard link to what has been written as `first`, or else a clone that shares its blocks. False
  // where the filesystem can do neither.
  bool Share(const std::string& first, const std::string& relative) const;
  // Gives a finished file or folder its old time and permissions, as far as those let in nobody new.
  void Restore(const std::string& relative, const Stamp& stamp) const;
  void ThrowIfStopped() const;
  void Rename(const std::string& relative, const std::string& suffix) const;

  // Syncs everything and moves it into place. A folder is merged into one that exists. Each sibling of a file needs an
  // interim suffix, by its own: a name that its reader tries too, and that other content never has.
  void Commit(const std::map<std::string, std::string>& interim_suffixes = {}) const;

  // For one file whose name was not known beforehand. It replaces any of that name beside the destination.
  void CommitAs(const std::string& name) const;

 private:
  void RequireReady() const;
  void MoveIntoPlace(const Path& from, const Path& to) const;
  Path Prepare() const;
  Path Staged(const std::string& relative) const;
  mode_t ModeFor(const Attributes& attributes) const;
  std::vector<Path> Superseded(const Path& folder) const;
  void RequireNoSource(const Path& existing) const;
  // The status of what will be replaced, if anything.
  std::optional<struct stat> RequireReplaceable(const Path& existing, bool by_folder) const;
  Merge PlanMerge() const;
  void CommitIntoFolder() const;
  void CommitWithSiblings(const std::map<std::string, std::string>& interim_suffixes) const;

  const Destination destination_;
  const RuntimePtr runtime_;
  const Supersedes supersedes_;
  const std::string name_;
  const StagingFolder staging_;
  mutable std::exception_ptr failure_to_close_;
};

}  // namespace tensormount
