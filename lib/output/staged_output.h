#pragma once

// All-or-nothing output: files are written to a staging directory and then renamed into place.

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
  bool force = false;     // If true, existing files may be replaced, except for files that this command is reading.
  Attributes attributes;  // The source's permissions. The output is never more readable than the source.
  // Source files that may be replaced even though they are being read, because the output contains all of their data.
  std::set<FileId> copied_whole;
};

// Output that appears completely or not at all, and only if its source files have not changed meanwhile. Not
// thread-safe.
class StagedOutput {
 public:
  // Returns whether a file is left over from earlier output and should be removed on commit. If the destination
  // is a directory, this is called for the files inside it. If the destination is a file, this is called for the
  // files beside it.
  using Supersedes = std::function<bool(const Path&)>;

  // A file being written. If closing the file fails in the destructor, Commit throws that error.
  class NewFile : public File {
   public:
    NewFile(File file, const StagedOutput& output) : File(std::move(file)), output_(output) {}
    NewFile(NewFile&&) = default;
    ~NewFile();

   private:
    const StagedOutput& output_;
  };

  // Throws immediately if the destination exists and may not be replaced.
  StagedOutput(Destination destination, Runtime& runtime, Supersedes supersedes = nullptr);

  // Returns the temporary directory in which output for `destination` is written until it is committed.
  static Path StagingFor(const Path& destination);

  const Path& destination() const { return destination_.path; }
  // The last component of the destination's path.
  const std::string& name() const { return name_; }
  // The staging directory, where files stay until Commit. The staged output has the fixed name StagingFolder::kNew. For
  // example, "out.001" is staged as "unfinished.001".
  const Path& folder() const { return staging_.path(); }

  // Creates a file in the staging directory. `relative` must start with name(). If name() is "out", then "out" is the
  // output itself, "out.001" is a file beside it, and "out/a" is a file inside it. `attributes` further restricts who
  // may read this one file. Use it for a copy of a file that is more private than the other inputs.
  NewFile Create(const std::string& relative, const Attributes& attributes = {}) const;
  void CreateFolder(const std::string& relative, const Attributes& attributes = {}) const;
  NewFile Reopen(const std::string& relative) const;
  // Makes `relative` a hard link to the staged file `first`, or else a reflink of it. Returns false if the filesystem
  // supports neither.
  bool Share(const std::string& first, const std::string& relative) const;
  // Gives a finished file or directory its original mtime and permissions. Group and other permissions are dropped if
  // they would expose the file to new readers, for example because the copy belongs to a different group.
  void Restore(const std::string& relative, const Stamp& stamp) const;
  void ThrowIfStopped() const;
  void Rename(const std::string& relative, const std::string& suffix) const;

  // Syncs the output and moves it into place. If the output and the destination are both directories, they are merged.
  //
  // The output may have extra files beside it, such as a pack's later shards. These take temporary names during the
  // commit. `interim_suffixes` maps each extra file's final suffix to its temporary suffix. Files with different
  // contents must get different temporary names. Readers must try both names, in case a commit was interrupted.
  void Commit(const std::map<std::string, std::string>& interim_suffixes = {}) const;

  // Commits a single file whose name was not known in advance, as `name` in the destination's parent directory.
  // Replaces any existing file of that name.
  void CommitAs(const std::string& name) const;

 private:
  void RequireReady() const;
  void MoveIntoPlace(const Path& from, const Path& to) const;
  Path Prepare() const;
  Path Staged(const std::string& relative) const;
  mode_t ModeFor(const Attributes& attributes) const;
  std::vector<Path> Superseded(const Path& folder) const;
  void RequireNoSource(const Path& existing) const;
  // Throws unless `existing` is absent or may be replaced. Returns its status if it exists.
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
