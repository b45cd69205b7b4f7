#include "ops/pack_output.h"

#include <fcntl.h>

#include "ops/verify.h"
#include "source/listed_folder.h"
#include "source/local.h"

namespace tensormount {
namespace {

// Finds `wanted` among the new pack's unpacked delta bases, including those of its base packs. Does not search the
// disk.
pack::PlainSearchResult FindAmong(const pack::Bases& bases, const pack::Manifest::BaseFile& wanted) {
  for (const pack::PlainBase& base : bases.plain) {
    if (base.sha256 == wanted.sha256) return {base.file.content};
  }
  for (const pack::Pack& base_pack : bases.packs) {
    for (const pack::FoundBase& base : base_pack.BaseFiles()) {
      if (base.plain && base.record.sha256 == wanted.sha256) return {base.plain};
    }
  }
  return {};
}

}  // namespace

// Unless `destination.force` is set, the predicate accepts only shards with a temporary name (see InterimSuffix). Such
// shards are leftovers from an interrupted write, so they are always safe to remove.
StagedOutput::Supersedes EarlierShards(const Destination& destination, Runtime& runtime) {
  return [destination, &runtime](const Path& file) {
    return pack::HasNameOfLaterShard(file.filename(), destination.path.filename(), !destination.force) &&
           std::filesystem::is_regular_file(file) &&
           pack::IsLaterShard(*LocalFolder(file.parent_path(), runtime)->Open(file.filename()));
  };
}

std::set<FileId> ShardIdsOf(const pack::Pack& pack) {
  std::set<FileId> ids;
  for (const ModelFile& shard : pack.shards) {
    if (struct stat status{}; stat(shard.disk_path().c_str(), &status) == 0) ids.insert(FileId::Of(status));
  }
  return ids;
}

void DropFromPageCache(const Path& path) {
  const File file(path, O_RDONLY);
  file.Sync();
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

pack::Pack ReadBack(const StagedOutput& output, const pack::Bases& bases, const Runtime& runtime, Job& job) {
  for (const std::string& shard : NamesIn(output.folder(), output.name())) DropFromPageCache(output.folder() / shard);
  std::map<std::string, FolderPtr> folders;
  for (const pack::Pack& base_pack : bases.packs) {
    for (const FolderPtr& folder : base_pack.AllFolders()) folders[folder->Describe("")] = folder;
  }
  pack::Search search{
      .find_plain = [&](const auto& wanted, auto /*folders*/, auto /*scope*/) { return FindAmong(bases, wanted); }};
  for (const auto& [name, folder] : folders) search.bases.push_back(folder);
  const RuntimePtr own = runtime.StartIsolated(true);
  pack::Pack written =
      pack::OpenPack(LocalFolder(output.folder(), *own), std::string(StagingFolder::kNew), std::move(search), *own);

  // List the files without their SHA-256, so that Verify does not hash each whole file again. Verify still checks every
  // chunk. The chunk hashes were computed from the original files, so matching chunks prove that the packed files equal
  // the originals.
  const auto files = std::make_shared<ListedFolder>(output.name());
  for (const FolderEntry& entry : written.files->Walk()) {
    if (!entry.is_folder)
      files->AddFile(entry.name, entry.size, [&, entry] { return written.files->Open(entry.name); });
  }
  const Provenance provenance{
      .storage = Provenance::Storage::kPack, .checks = written.checks, .originals = files, .healed = [&] {
        return written.OwnHealed();
      }};
  if (const std::vector<Damage> damage = Verify({}, provenance, *own, job); !damage.empty()) {
    throw Error(kCorrupt, output.name(), "what was written does not read back (" + damage.front().message + ")",
                "check the disk and the memory");
  }
  return written;
}

}  // namespace tensormount
