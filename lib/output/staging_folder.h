#pragma once

// The hidden directory in which output is written before it is committed.

#include "base/file.h"
#include "source/open_files.h"

namespace tensormount {

// A hidden `.NAME.partial` directory, locked by one command. The destructor removes it; if the process is killed, the
// next attempt does. Its contents are safe to delete unless it has a journal (merge.h) or a ledger (stand_in.h).
class StagingFolder {
 public:
  static constexpr std::string_view kNew = "unfinished";  // The staged output's name. Sibling files add a suffix.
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
  // The group that new files in this directory get. With a default ACL, the group permission bits apply to several
  // users and groups, so this returns an ID that matches no group.
  gid_t group() const;

 private:
  Path path_;
  File lock_;
  bool inherits_acl_;
};

}  // namespace tensormount
