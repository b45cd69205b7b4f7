#pragma once

// Turns the files of a mounted folder into shrunk files, and back into ordinary files.

#include "folder/entries.h"
#include "store/folder_request.h"
#include "store/stored_file.h"

namespace tensormount::folder {

// Carries out each store::FolderRequest that the daemon receives. It also decompresses a shrunk file before a program
// writes to that file. Thread-safe.
class FileConverter {
 public:
  FileConverter(Entries& entries, Runtime& runtime);

  SourcePtr ContentOf(const store::ShrunkFile& shrunk) const { return packs_->Get(shrunk.sha256, shrunk.size); }

  // Decompresses a shrunk file back into an ordinary file, keeping at most its first `size` bytes. The caller must hold
  // `entry.changing`.
  void MakePlain(Entry& entry, uint64_t size);
  // Sets the ctime in a shrunk file's saved metadata to now, and also sets the mtime if `modified` is given. Does
  // nothing for a file that is not shrunk. The caller must hold `Entries::mutex`.
  static void UpdateRecordTimes(Entry& entry, std::optional<timespec> modified = std::nullopt);

  // Carries out `request`, and writes the outcome into its reply fields.
  void Answer(store::FolderRequest& request);

 private:
  // Execute and Shrink return nullopt on success, or the reason for leaving the file unchanged.
  std::optional<std::string> Execute(const store::FolderRequest& request);
  std::optional<std::string> Shrink(Entry& entry, const store::FolderRequest& request);
  // Returns the paths of the entry's hard links, of which there should be `count`. `is_name` says whether a path is
  // such a link. This searches the whole folder, unless there is just one link and it is still at the entry's last
  // known path.
  std::vector<Path> NamesOf(const Entry& entry, nlink_t count, const std::function<bool(const Path&)>& is_name) const;
  // For a file that is not shrunk, but whose inode is still in the store's held/ directory: puts the inode back in
  // place of the file's placeholder symlinks.
  void Release(Entry& entry) REQUIRES(entries_.mutex);

  Entries& entries_;
  Runtime& runtime_;
  const std::shared_ptr<store::StoredFiles> packs_;
};

}  // namespace tensormount::folder
