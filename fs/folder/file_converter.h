#pragma once

// Shrinks the files of a mounted folder, and makes them plain again.

#include "folder/entries.h"
#include "store/folder_request.h"
#include "store/stored_file.h"

namespace tensormount::folder {

// The daemon's side of store::FolderRequest. It also makes a file plain before the file is written. Thread-safe.
class FileConverter {
 public:
  FileConverter(Entries& entries, Runtime& runtime);

  SourcePtr ContentOf(const store::ShrunkFile& shrunk) const { return packs_->Get(shrunk.sha256, shrunk.size); }

  // Turns a shrunk file back into a plain one, keeping at most its first `size` bytes. The caller holds
  // `entry.changing`.
  void MakePlain(Entry& entry, uint64_t size);
  // Updates the ctime in a shrunk file's record, and the mtime if `modified` is given. Does nothing for a plain file.
  // The caller holds the mutex of Entries.
  static void UpdateRecordTimes(Entry& entry, std::optional<timespec> modified = std::nullopt);

  // Carries out the request, and writes the outcome into it.
  void Answer(store::FolderRequest& request);

 private:
  // Each returns nullopt on success, or the reason for leaving the file unchanged.
  std::optional<std::string> Execute(const store::FolderRequest& request);
  std::optional<std::string> Shrink(Entry& entry, const store::FolderRequest& request);
  // Finds the `count` hard links of `entry`: the paths for which `is_name` is true. The whole tree is searched unless
  // there is just one link and it is still at the entry's last known path.
  std::vector<Path> NamesOf(const Entry& entry, nlink_t count, const std::function<bool(const Path&)>& is_name) const;
  // Moves the inode of a plain file from held/ back to its names in the tree.
  void Release(Entry& entry) REQUIRES(entries_.mutex);

  Entries& entries_;
  Runtime& runtime_;
  const std::shared_ptr<store::StoredFiles> packs_;
};

}  // namespace tensormount::folder
