#include "source/listed_folder.h"

#include <climits>

namespace tensormount {
namespace {

constexpr int kDeepest = 64;

// Splits `path` at its slashes, and drops empty components and ".".
std::vector<std::string_view> PathComponentsOf(std::string_view path) {
  std::vector<std::string_view> components;
  while (!path.empty()) {
    const std::string_view component = path.substr(0, path.find('/'));
    if (!component.empty() && component != ".") components.push_back(component);
    path.remove_prefix(std::min(component.size() + 1, path.size()));
  }
  return components;
}

}  // namespace

ListedFolder::ListedFolder(std::string container, Attributes attributes)
    : container_(std::move(container)), root_{{.is_folder = true, .attributes = attributes}} {}

bool ListedFolder::AddFile(const std::string& path, uint64_t size, std::function<SourcePtr()> open) {
  return Add({.name = path, .size = size}, std::move(open));
}

bool ListedFolder::AddFolder(const std::string& path) { return !path.empty() && Add({path, true}); }

bool ListedFolder::Add(const FolderEntry& entry, std::function<SourcePtr()> open) {
  const std::string& path = entry.name;
  if (path.empty() && entry.is_folder) {
    root_.entry.stamp = entry.stamp;
    return true;
  }
  if (!IsContainedPath(path) || path.size() >= PATH_MAX || std::ranges::count(path, '/') > kDeepest) return false;
  const std::vector<std::string_view> components = PathComponentsOf(path);
  if (components.empty() ||
      std::ranges::any_of(components, [](std::string_view component) { return component.size() > NAME_MAX; }))
    return false;
  const Item* parent = &root_;
  for (const std::string_view& component : components) {
    const auto [place, is_new] = items_.try_emplace({parent, std::string(component)});
    Item& item = place->second;
    const bool is_last = &component == &components.back();
    if (is_new) {
      item = is_last ? Item{entry, std::exchange(open, nullptr)} : Item{{.is_folder = true}};
      item.entry.name = component;
      item.entry.attributes = root_.entry.attributes;
      if (item.entry.is_folder) ++folder_count_;
    } else if (!item.entry.is_folder || (is_last && !entry.is_folder)) {
      return false;
    }
    parent = &item;
  }
  return true;
}

std::vector<FolderEntry> ListedFolder::List(const std::string& name) const {
  const Item* parent = ItemAt(name);
  std::vector<FolderEntry> entries;
  for (auto item = items_.lower_bound({parent, ""}); item != items_.end() && item->first.first == parent; ++item) {
    entries.push_back(item->second.entry);
  }
  return entries;
}

const ListedFolder::Item* ListedFolder::ItemAt(const std::string& path) const {
  const Item* item = &root_;
  for (const std::string_view component : PathComponentsOf(path)) {
    const auto found = items_.find({item, std::string(component)});
    if (found == items_.end()) return nullptr;
    item = &found->second;
  }
  return item;
}

std::optional<FolderEntry> ListedFolder::FindEntry(const std::string& name) const {
  const Item* item = ItemAt(name);
  return item != nullptr ? std::optional(item->entry) : std::nullopt;
}

SourcePtr ListedFolder::OpenFile(const std::string& name) const {
  const Item* item = ItemAt(name);
  if (item == nullptr || item->entry.is_folder) throw SystemError(Describe(name), "open it", ENOENT);
  return item->open();
}

}  // namespace tensormount
