#include "source/listed_folder.h"

#include <climits>

namespace tensormount {
namespace {

constexpr int kDeepest = 64;

std::string Normal(const std::string& path) {
  std::string normal = Path(path).lexically_normal();
  if (normal.ends_with('/')) normal.pop_back();
  return normal == "." ? "" : normal;
}

}  // namespace

ListedFolder::ListedFolder(std::string container, Attributes attributes)
    : container_(std::move(container)), root_{.is_folder = true, .attributes = attributes} {}

bool ListedFolder::AddFile(const std::string& path, uint64_t size, std::function<SourcePtr()> open) {
  return Add({.name = path, .size = size}, std::move(open));
}

bool ListedFolder::AddFolder(const std::string& path) { return !path.empty() && Add({path, true}); }

bool ListedFolder::Add(const FolderEntry& entry, std::function<SourcePtr()> open) {
  const std::string& path = entry.name;
  if (path.empty() && entry.is_folder) {
    root_.stamp = entry.stamp;
    return true;
  }
  if (!IsContainedPath(path) || path.size() >= PATH_MAX || std::ranges::count(path, '/') > kDeepest) return false;
  const Place place = PlaceOf(path);
  if (place.second.empty() || place.second.size() > NAME_MAX) return false;
  if (const auto taken = items_.find(place); taken != items_.end())
    return entry.is_folder && taken->second.entry.is_folder;
  if (!place.first.empty() && !AddFolder(place.first)) return false;
  FolderEntry& added = items_.emplace(place, Item{entry, std::move(open)}).first->second.entry;
  added.name = place.second;
  added.attributes = root_.attributes;
  return true;
}

std::vector<FolderEntry> ListedFolder::List(const std::string& name) const {
  const std::string parent = Normal(name);
  std::vector<FolderEntry> entries;
  for (auto item = items_.lower_bound({parent, ""}); item != items_.end() && item->first.first == parent; ++item) {
    entries.push_back(item->second.entry);
  }
  return entries;
}

ListedFolder::Place ListedFolder::PlaceOf(const std::string& path) {
  const Path normal = Normal(path);
  return {normal.parent_path(), normal.filename()};
}

std::optional<FolderEntry> ListedFolder::FindEntry(const std::string& name) const {
  if (Normal(name).empty()) return root_;
  const auto found = items_.find(PlaceOf(name));
  if (found == items_.end()) return std::nullopt;
  return found->second.entry;
}

SourcePtr ListedFolder::OpenFile(const std::string& name) const {
  const auto found = items_.find(PlaceOf(name));
  if (found == items_.end() || found->second.entry.is_folder) throw SystemError(Describe(name), "open it", ENOENT);
  return found->second.open();
}

}  // namespace tensormount
