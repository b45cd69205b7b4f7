#pragma once

// An in-memory Folder built from a list of paths.

#include <functional>
#include <map>

#include "source/folder.h"

namespace tensormount {

// A folder made from a list of paths, as an archive has. Fill it before sharing it.
class ListedFolder final : public Folder {
 public:
  // `container` is what messages call the archive.
  explicit ListedFolder(std::string container, Attributes attributes = {});
  ListedFolder(const ListedFolder&) = delete;
  ListedFolder& operator=(const ListedFolder&) = delete;

  // These return false for a path that no directory could hold: unsafe, too long or deep, taken, or below a file.
  bool AddFile(const std::string& path, uint64_t size, std::function<SourcePtr()> open);
  bool AddFolder(const std::string& path);
  // The same, keeping every field of `entry` except its attributes. `entry.name` is a path, or empty for the root.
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
