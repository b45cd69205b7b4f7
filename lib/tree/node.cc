#include "tree/node.h"

#include "source/compose.h"

namespace tensormount {

namespace {

class LazyDirectory final : public Directory {
 public:
  LazyDirectory(std::function<DirectoryPtr()> make, std::function<std::vector<Skipped>()> omissions)
      : make_(std::move(make)), omissions_(std::move(omissions)) {}

  size_t size() const override { return made().size(); }
  std::string NameAt(size_t index) const override { return made().NameAt(index); }
  Node At(size_t index) const override { return made().At(index); }
  std::optional<size_t> Find(std::string_view name) const override { return made().Find(name); }
  std::vector<Skipped> Omissions() const override { return omissions_ ? omissions_() : made().Omissions(); }

 private:
  const Directory& made() const { return *made_.Get(make_); }

  std::function<DirectoryPtr()> make_;
  std::function<std::vector<Skipped>()> omissions_;
  Once<DirectoryPtr> made_;
};

}  // namespace

DirectoryPtr Lazily(std::function<DirectoryPtr()> make) {
  return std::make_shared<LazyDirectory>(std::move(make), nullptr);
}

DirectoryPtr Overlaid(const DirectoryPtr& first, const DirectoryPtr& second) {
  const auto both = std::make_shared<FixedDirectory>();
  for (const DirectoryPtr& from : {first, second}) {
    for (size_t index = 0; index < from->size(); ++index) {
      if (!both->Find(from->NameAt(index))) both->Add(from->NameAt(index), [=] { return from->At(index); });
    }
  }
  return both;
}

DirectoryPtr WithOmissions(const DirectoryPtr& directory, std::function<std::vector<Skipped>()> omissions) {
  return std::make_shared<LazyDirectory>([directory] { return directory; }, std::move(omissions));
}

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
    if (node.failure) return node;
    const std::optional<size_t> index = node.directory ? node.directory->Find(step.native()) : std::nullopt;
    if (!index) return std::nullopt;
    const Attributes above = node.attributes;
    node = node.directory->At(*index);
    node.attributes.LimitTo(above);
  }
  return node;
}

}  // namespace tensormount
