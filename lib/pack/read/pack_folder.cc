#include "pack/read/pack_folder.h"

#include "pack/read/packed_file.h"
#include "source/listed_folder.h"

namespace tensormount::pack {
namespace {

// Returns the permission bits to clear on the packed files. For example, after `chmod go-r` on a pack, the group and
// others must also lose access to the files inside.
//
// A new pack is readable by the group, or by others, if all of its files are. So if the files all grant that access and
// the pack does not, the user must have revoked it.
mode_t PermissionsRevokedSincePacking(const Contents& pack) {
  mode_t readers = 0044;
  for (const auto& file : pack.manifest().files) readers &= file.stamp ? file.stamp->permissions : 0044;
  for (const auto& folder : pack.manifest().folders) readers &= folder.stamp ? folder.stamp->permissions : 0044;
  Attributes now;
  for (const ModelFile& shard : pack.shards().files()) now.LimitTo(shard.stored->attributes());
  readers &= ~now.mode;
  return readers | readers >> 1 | readers >> 2;
}

}  // namespace

FolderPtr FilesOf(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, Runtime& runtime) {
  const auto folder = std::make_shared<ListedFolder>(pack.shards().name());
  const auto add = [&, withheld = PermissionsRevokedSincePacking(pack)](FolderEntry entry, const SourcePtr& content) {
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
    contents.push_back(file.link ? contents[target] : OpenPackedFile(with_bases, pack, target, runtime));
    add({.name = file.path,
         .size = contents.back()->size(),
         .id = FileId{.inode = target + ino_t{1}},
         .stamp = file.stamp,
         .sha256 = pack.manifest().files[target].sha256},
        contents.back());
  }
  return folder;
}

}  // namespace tensormount::pack
