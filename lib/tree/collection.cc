#include "tree/collection.h"

#include "base/text.h"
#include "open/candidates.h"
#include "tree/tree.h"

namespace tensormount {
namespace {

class LazyDirectory final : public Directory {
 public:
  explicit LazyDirectory(std::function<DirectoryPtr()> make) : make_(std::move(make)) {}

  size_t size() const override { return made().size(); }
  std::string NameAt(size_t index) const override { return made().NameAt(index); }
  Node At(size_t index) const override { return made().At(index); }
  std::optional<size_t> Find(std::string_view name) const override { return made().Find(name); }

 private:
  const Directory& made() const {
    return *made_.Get([&]() -> DirectoryPtr {
      try {
        return make_();
      } catch (const std::exception& failure) {
        const auto explanation = std::make_shared<FixedDirectory>();
        explanation->AddText("ERROR.txt", [text = Printable(failure.what())] { return text + "\n"; });
        return explanation;
      }
    });
  }

  std::function<DirectoryPtr()> make_;
  Once<DirectoryPtr> made_;
};

// A set's shards may be more private than the file that it is listed under, which is known only once it is open.
DirectoryPtr LimitedTo(const Attributes& attributes, const DirectoryPtr& tree) {
  const auto limited = std::make_shared<FixedDirectory>();
  for (size_t index = 0; index < tree->size(); ++index) {
    limited->Add(tree->NameAt(index), [=] {
      Node node = tree->At(index);
      node.origin.LimitTo(attributes);
      return node;
    });
  }
  return limited;
}

struct Collector {
  OpenOptions options;
  std::vector<const View*> views;
  Runtime& runtime;

  DirectoryPtr Folder(FolderPtr folder) const {
    return std::make_shared<LazyDirectory>([*this, folder = std::move(folder)] { return List(EnterSnapshot(folder)); });
  }

  DirectoryPtr ModelAt(Place place) const {
    return std::make_shared<LazyDirectory>([*this, place = std::move(place)] {
      const auto model = std::make_shared<const Model>(OpenModel(place, options, runtime));
      return LimitedTo(model->attributes, MakeTree(model, views, runtime));
    });
  }

  DirectoryPtr List(const FolderPtr& folder) const {
    std::vector<std::string> models;
    for (const Candidate& candidate : FindCandidates(folder, runtime, true)) models.push_back(candidate.name);
    std::ranges::sort(models);
    std::vector<FolderEntry> entries = folder->List("");
    std::ranges::sort(entries, NaturalLess, &FolderEntry::name);

    const auto directory = std::make_shared<FixedDirectory>();
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder ? entry.name.starts_with('.') : !std::ranges::binary_search(models, entry.name)) continue;
      directory->Add(entry.name, [*this, folder, entry] {
        return Node{
            .directory = entry.is_folder ? Folder(folder->Subfolder(entry.name)) : ModelAt({folder, entry.name}),
            .origin = entry.attributes};
      });
    }
    return directory;
  }
};

}  // namespace

DirectoryPtr MakeCollection(const Place& place, const OpenOptions& options, const std::vector<const View*>& views,
                            Runtime& runtime) {
  if (!place.file.empty()) {
    throw UsageError(place.folder->Describe(place.file), "-o collection takes a folder or a pack", "name its folder");
  }
  return Collector{options, views, runtime}.Folder(place.folder);
}

}  // namespace tensormount
