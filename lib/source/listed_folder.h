#pragma once

// An in-memory Folder built from a list of paths.

#include <functional>
#include <map>

#include "source/folder.h"

namespace tensormount {

// A folder built from a list of paths, such as an archive's table of contents. Add all entries before sharing it
// between threads.
class ListedFolder final : public Folder {
 public:
  // `container` is the archive's name in error messages.
  explicit ListedFolder(std::string container, Attributes attributes = {});
  ListedFolder(const ListedFolder&) = delete;
  ListedFolder& operator=(const ListedFolder&) = delete;

  // These return false, rejecting the entry, if the path is unsafe, too long, too deep or already taken, or if one of
  // its parent folders is really a file.
  bool AddFile(const std::string& path, uint64_t size, std::function<SourcePtr()> open);
  bool AddFolder(const std::string& path);
  // Like AddFile and AddFolder, but keeps every field of `entry` except `attributes`. `entry.name` is a path, or is
  // empty for the root.
  bool Add(const FolderEntry& entry, std::function<SourcePtr()> open = nullptr);

  // The number of folders at any depth, including those only implied by a file's path.
  size_t folder_count() const { return folder_count_; }

  std::string Describe(const std::string& name) const override { return JoinPath(container_, name); }
  std::vector<FolderEntry> List(const std::string& name) const override;

 private:
  struct Item {
    FolderEntry entry;
    std::function<SourcePtr()> open;
  };
  using Place = std::pair<const Item*, std::string>;  // A folder, and a name in it.

  // Returns null if there is no such entry.
  const Item* ItemAt(const std::string& path) const;
  std::optional<FolderEntry> FindEntry(const std::string& name) const override;
  SourcePtr OpenFile(const std::string& name) const override;

  std::string container_;
  Item root_;
  std::map<Place, Item> items_;
  size_t folder_count_ = 0;
};

}  // namespace tensormount
