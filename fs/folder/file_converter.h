#pragma once

// Compresses ("shrinks") and decompresses individual files while their folder stays mounted.

#include "folder/entries.h"
#include "store/folder_request.h"
#include "store/stored_file.h"

namespace tensormount::folder {

// Carries out the requests that other processes send to the daemon, such as "shrink this file". Also decompresses a
// shrunk file when a program is about to write to it. Thread-safe.
class FileConverter {
 public:
  FileConverter(Entries& entries, Runtime& runtime);

  SourcePtr ContentOf(const store::ShrunkFile& shrunk) const { return packs_->Get(shrunk.sha256, shrunk.size); }

  // Decompresses a shrunk file back into an ordinary file, keeping at most its first `size` bytes. The caller must hold
  // `entry.changing`.
  void MakePlain(Entry& entry, uint64_t size);
  // A shrunk file's timestamps are saved in a separate metadata file. This function sets the saved ctime to now, and
  // the saved mtime to `modified` if given. It does nothing for an ordinary file. The caller must hold
  // `Entries::mutex`.
  static void UpdateRecordTimes(Entry& entry, std::optional<timespec> modified = std::nullopt);

  // Carries out `request`, and writes the outcome into its reply fields.
  void Answer(store::FolderRequest& request);

 private:
  // Execute and Shrink return nullopt on success, or the reason for leaving the file unchanged.
  std::optional<std::string> Execute(const store::FolderRequest& request);
  std::optional<std::string> Shrink(Entry& entry, const store::FolderRequest& request);
  // Returns the paths of the file's hard links. `count` is the expected number of links, and `is_name` tests whether a
  // path is one of them. If `count` is 1, tries the file's last known path first. Otherwise, or if that path is wrong,
  // searches the whole folder.
  std::vector<Path> NamesOf(const Entry& entry, nlink_t count, const std::function<bool(const Path&)>& is_name) const;
  // Undoes the first step of shrinking. That step moves a file's inode to the store's held/ directory, and leaves a
  // symlink at each of the file's paths. Release puts the inode back at those paths. The inode must hold the file's
  // content.
  void Release(Entry& entry) REQUIRES(entries_.mutex);

  Entries& entries_;
  Runtime& runtime_;
  const std::shared_ptr<store::StoredFiles> packs_;
};

}  // namespace tensormount::folder
