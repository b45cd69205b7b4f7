#include "pack/pack.h"

#include "pack/read/find_manifest.h"
#include "pack/read/pack_folder.h"

namespace tensormount::pack {

Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime) {
  const auto with_bases = std::make_shared<const PackWithBases>(folder, name, std::move(search), runtime);
  const Shards& shards = with_bases->root().shards();
  Pack pack{FilesOf(with_bases, with_bases->root(), runtime), shards.files(), shards.Checks(), with_bases};
  for (Check& check : pack.checks)
    check.run = [with_bases, run = check.run](const ReadOptions& options) { run(options); };
  return pack;
}

Manifest ReadManifestOf(const Folder& folder, const std::string& name, const Runtime& runtime) {
  return FindManifest(folder, name, folder, runtime);
}

const std::string& Pack::name() const { return with_bases->root().shards().name(); }
const Manifest& Pack::manifest() const { return with_bases->root().manifest(); }
const FolderPtr& Pack::folder() const { return with_bases->root().folder(); }
const std::string& Pack::file_name() const { return with_bases->root().file_name(); }

Path Pack::disk_path() const {
  const Path any_shard = shards.front().disk_path();
  return any_shard.empty() ? any_shard : any_shard.parent_path() / Path(file_name()).filename();
}

FolderPtr Pack::AllFiles(Runtime& runtime) const { return FilesOf(with_bases, with_bases->root(), runtime); }

bool Pack::Includes(const Pack& other) const {
  return std::ranges::any_of(AllManifests(), [&](const Manifest* one) { return one->header() == other.header(); });
}

std::vector<FolderPtr> Pack::AllFolders() const {
  std::vector<FolderPtr> all;
  for (const auto& member : with_bases->members()) all.push_back(member->folder());
  return all;
}

std::vector<ModelFile> Pack::AllShards() const {
  std::vector<ModelFile> all;
  for (const auto& member : with_bases->members()) std::ranges::move(member->shards().files(), std::back_inserter(all));
  return all;
}

std::vector<const Manifest*> Pack::AllManifests() const {
  std::vector<const Manifest*> all;
  for (const auto& member : with_bases->members()) all.push_back(&member->manifest());
  return all;
}

std::vector<std::string> Pack::BaseNames() const {
  std::vector<std::string> names;
  for (const auto& base : std::span(with_bases->members()).subspan(1)) names.push_back(base->shards().name());
  for (const FoundBase& base : BaseFiles()) {
    if (base.plain && std::ranges::count(names, base.place) == 0) names.push_back(base.place);
  }
  return names;
}

const std::vector<FoundBase>& Pack::BaseFiles() const { return with_bases->base_files(); }

std::vector<std::string> Pack::Healed() const {
  std::vector<std::string> all;
  for (const auto& member : with_bases->members())
    std::ranges::move(member->shards().healed(), std::back_inserter(all));
  return all;
}

std::vector<std::string> Pack::OwnHealed() const { return with_bases->root().shards().healed(); }

std::optional<int> Pack::DepthOf(uint32_t file, Extent extent) const {
  return with_bases->root().DepthOf(file, extent);
}

int Pack::LowestDepth(uint32_t file, Extent extent) const {
  return with_bases->root().LowestDepth(manifest().Target(file).chunks, extent);
}

}  // namespace tensormount::pack
