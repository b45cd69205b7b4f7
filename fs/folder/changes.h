#pragma once

#include "folder/entries.h"
#include "store/folder_request.h"
#include "store/stored_file.h"

namespace tensormount::folder {

// Shrinks the files of a mounted folder, and makes them plain again. Thread-safe.
class Changes {
 public:
  Changes(Entries& entries, Runtime& runtime);

  SourcePtr ContentOf(const store::ShrunkFile& shrunk) const { return packs_->Get(shrunk.sha256, shrunk.size); }

  // Keeps at most `size` of its bytes. The caller holds `entry.changing`.
  void MakePlain(Entry& entry, uint64_t size);
  // For a shrunk file, whose record has its times. `modified` is given if that has been set. The caller holds the mutex
  // of Entries.
  static void NoteChange(Entry& entry, std::optional<timespec> modified = std::nullopt);

  // Fills in its outcome.
  void Answer(store::FolderRequest& request);

 private:
  // Returns why not, if the file is to stay as it is.
  std::optional<std::string> Do(const store::FolderRequest& request);
  std::optional<std::string> Shrink(Entry& entry, const store::FolderRequest& request);
  // `is_name` is asked of paths in the tree, which is searched only if the entry's own place is not the only one.
  std::vector<Path> NamesOf(const Entry& entry, nlink_t count, const std::function<bool(const Path&)>& is_name) const;
  // For one that is held and plain.
  void Release(Entry& entry) REQUIRES(entries_.mutex);

  Entries& entries_;
  Runtime& runtime_;
  const std::shared_ptr<store::StoredFiles> packs_;
};

}  // namespace tensormount::folder
