#include "pack/pack.h"

#include "pack/packed_file.h"
#include "source/listed_folder.h"

namespace tensormount::pack {
namespace {

// A pack starts as private as its most private file. Whoever it has been closed to since does not get its files.
mode_t WithheldSincePacking(const Contents& pack) {
  mode_t readers = 0044;
  for (const auto& file : pack.manifest().files) readers &= file.stamp ? file.stamp->permissions : 0044;
  for (const auto& folder : pack.manifest().folders) readers &= folder.stamp ? folder.stamp->permissions : 0044;
  Attributes now;
  for (const ModelFile& shard : pack.shards().files()) now.LimitTo(shard.stored->attributes());
  readers &= ~now.mode;
  return readers | readers >> 1 | readers >> 2;
}

}  // namespace

FolderPtr FilesOf(const std::shared_ptr<const Family>& family, const Contents& pack, Runtime& runtime) {
  const auto folder = std::make_shared<ListedFolder>(pack.shards().name());
  const auto add = [&, withheld = WithheldSincePacking(pack)](FolderEntry entry, const SourcePtr& content) {
    if (entry.stamp) entry.stamp->permissions &= ~withheld;
    if (folder->Add(entry, [content] { return SourcePtr(content); })) return;
    throw Error(kMalformed, pack.shards().name(), "the pack's manifest is malformed", "pack the model again");
  };
  for (const Manifest::Folder& one : pack.manifest().folders) {
    add({.name = one.path, .is_folder = true, .stamp = one.stamp}, nullptr);
  }
  std::vector<SourcePtr> contents;
  for (const Manifest::File& file : pack.manifest().files) {
    const uint32_t target = file.link.value_or(contents.size());
    contents.push_back(file.link ? contents[target] : OpenPackedFile(family, pack, target, runtime));
    add({.name = file.path,
         .size = contents.back()->size(),
         .id = FileId{.inode = target + ino_t{1}},
         .stamp = file.stamp,
         .sha256 = pack.manifest().files[target].sha256},
        contents.back());
  }
  return folder;
}

Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime) {
  const auto family = std::make_shared<const Family>(folder, name, std::move(search), runtime);
  const Shards& shards = family->root().shards();
  Pack pack{FilesOf(family, family->root(), runtime), shards.files(), shards.Checks(), family};
  for (Check& check : pack.checks) check.run = [family, run = check.run](const ReadOptions& options) { run(options); };
  return pack;
}

std::vector<std::string> Pack::BaseNames() const {
  std::vector<std::string> names;
  for (const auto& base : std::span(family->members()).subspan(1)) names.push_back(base->shards().name());
  return names;
}

std::vector<std::string> Pack::Healed() const {
  std::vector<std::string> all;
  for (const auto& member : family->members()) std::ranges::move(member->shards().healed(), std::back_inserter(all));
  return all;
}

}  // namespace tensormount::pack
