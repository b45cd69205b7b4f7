#include "c/entries.h"

#include "base/text.h"
#include "source/folder.h"

namespace tensormount {

Entries::Entries(DirectoryPtr root) { Add("", {.directory = std::move(root)}); }

const tensormount_entry* Entries::Find(const Path& path) {
  const Item* item = &ItemAt(0);
  for (const Path& step : path.relative_path()) {
    if (step.empty() || step == ".") continue;
    const std::optional<size_t> position =
        item->node.directory ? item->node.directory->Find(step.native()) : std::nullopt;
    // If the directory is empty only because its model failed to open, report that failure and not "no such entry".
    if (!position && item->node.failure) std::rethrow_exception(item->node.failure);
    if (!position) return nullptr;
    item = &Child(*item, *position);
  }
  return &item->entry;
}

const tensormount_entry* Entries::At(size_t directory, size_t position) {
  const Item& item = ItemAt(directory);
  if (!item.node.directory) throw Error(kUsage, Quoted(item.path), "this is no directory", "read it as a file");
  return position < item.node.directory->size() ? &Child(item, position).entry : nullptr;
}

const tensormount_entry* Entries::AddDetached(const std::string& name, DirectoryPtr directory) {
  return &Add("../" + name, {.directory = std::move(directory)}).entry;
}

SourcePtr Entries::ContentOf(size_t index) {
  const Item& item = ItemAt(index);
  if (item.node.directory) throw Error(kUsage, Quoted(item.path), "this is a directory", "name a file in it");
  return item.node.data;
}

const Entries::Item& Entries::ItemAt(size_t index) {
  const Lock lock(mutex_);
  if (index < items_.size()) return items_[index];
  throw Error(kUsage, "entry " + std::to_string(index), "this entry does not belong to this model", "check the index");
}

const Entries::Item& Entries::Child(const Item& directory, size_t position) {
  std::string path = JoinPath(directory.path, directory.node.directory->NameAt(position));
  {
    const Lock lock(mutex_);
    if (const auto known = by_path_.find(path); known != by_path_.end()) return items_[known->second];
  }
  // Directory::At may be slow, so it is called without the lock.
  return Add(std::move(path), directory.node.directory->At(position));
}

const Entries::Item& Entries::Add(std::string path, Node node) {
  const Lock lock(mutex_);
  if (const auto known = by_path_.find(path); known != by_path_.end()) return items_[known->second];
  Item& item = items_.emplace_back(Item{std::move(path), std::move(node)});
  const bool is_directory = item.node.directory != nullptr;
  item.entry = {{item.path.c_str(), item.path.size()},
                is_directory,
                is_directory ? 0 : item.node.data->size(),
                items_.size() - 1};
  by_path_.emplace(item.path, item.entry.index);
  return item;
}

}  // namespace tensormount
