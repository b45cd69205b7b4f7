#include "tree/node.h"

#include "source/compose.h"

namespace tensormount {

void FixedDirectory::Add(std::string name, std::function<Node()> make) {
  Entry& entry = *entries_.emplace_back(std::make_unique<Entry>());
  entry.name = std::move(name);
  entry.make = std::move(make);
  places_.emplace(entry.name, entries_.size() - 1);
}

void FixedDirectory::AddText(std::string name, std::function<std::string()> make) {
  Add(std::move(name), [make = std::move(make)] { return Node{Literal(make())}; });
}

Node FixedDirectory::At(size_t index) const {
  const Entry& entry = *entries_.at(index);
  return entry.node.Get(entry.make);
}

std::optional<size_t> FixedDirectory::Find(std::string_view name) const {
  const auto found = places_.find(name);
  if (found == places_.end()) return std::nullopt;
  return found->second;
}

std::optional<Node> Resolve(const DirectoryPtr& root, const Path& path) {
  Node node{.directory = root};
  for (const Path& step : path.relative_path()) {
    if (step.empty() || step == ".") continue;
    const std::optional<size_t> index = node.directory ? node.directory->Find(step.native()) : std::nullopt;
    if (!index) return std::nullopt;
    node = node.directory->At(*index);
  }
  return node;
}

}  // namespace tensormount
