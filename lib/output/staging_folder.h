#pragma once

// The hidden directory in which output is written before it is committed.

#include "base/file.h"
#include "source/open_files.h"

namespace tensormount {

// A hidden `.NAME.partial` directory, locked by one command. The destructor removes it. If the process is killed, the
// next command that writes to NAME removes it.
//
// The contents are safe to delete unless they include a kJournal file (merge.h) or a kLedger file (stand_in.h). Either
// means that the directory may hold files that must be moved back.
class StagingFolder {
 public:
  // The output's name inside the staging directory. Files that go beside the output, such as shards, add a
  // suffix to this.
  static constexpr std::string_view kNew = "unfinished";
  static constexpr std::string_view kReplaced = "replaced";
  static constexpr std::string_view kJournal = "journal";
  static constexpr std::string_view kLedger = "ledger";

  // The path of the staging directory inside `parent`, for output to `destination`.
  static Path PathFor(const Path& parent, const Path& destination);

  // Locks the directory, rolls back any interrupted earlier attempt, and empties the directory. Throws if it is in use
  // or holds files that are not ours.
  StagingFolder(Path path, const Path& destination, const OpenFiles& sources);
  ~StagingFolder();
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;

  const Path& path() const { return path_; }
  // Returns the group ID of new files in this directory. If the directory has a default ACL, returns an ID that matches
  // no group instead. With an ACL, a file's group permission bits can give access to several users and groups, so no
  // single ID describes who can read it.
  gid_t group() const;

 private:
  Path path_;
  File lock_;
  bool inherits_acl_;
};

}  // namespace tensormount
