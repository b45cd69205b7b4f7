#pragma once

#include "base/file.h"
#include "source/open_files.h"

namespace tensormount {

// A hidden `.NAME.partial` folder, locked for one command. The destructor removes it, as does the next attempt after a
// kill. It holds nothing that is not also elsewhere, unless it has a journal or a ledger.
class StagingFolder {
 public:
  static constexpr std::string_view kNew = "unfinished";  // What is being written, and its siblings with a suffix.
  static constexpr std::string_view kReplaced = "replaced";
  static constexpr std::string_view kJournal = "journal";
  static constexpr std::string_view kLedger = "ledger";

  // Its place inside `parent`, for output to `destination`.
  static Path PathFor(const Path& parent, const Path& destination);

  // Undoes what an earlier attempt left half done, and empties it. Throws if it is not ours to empty.
  StagingFolder(Path path, const Path& destination, const OpenFiles& sources);
  ~StagingFolder();
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;

  const Path& path() const { return path_; }
  // Whom the group bits of a new file in it admit. With a default ACL that is several, and so matches no group.
  gid_t group() const;

 private:
  Path path_;
  File lock_;
  bool inherits_acl_;
};

}  // namespace tensormount
