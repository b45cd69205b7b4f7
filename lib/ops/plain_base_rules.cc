#include "ops/plain_base_rules.h"

#include "pack/read/plain_base.h"
#include "remote/url.h"
#include "source/file_identity.h"

namespace tensormount {

MountedFilesystem PlainBaseRules::FilesystemHolding(const Source& file) {
  // Resolving the path can fail. For example, a folder that `shrink` has compressed shows its files only while it is
  // mounted.
  std::error_code unreachable;
  const Path path = file.disk_path().empty() ? Path() : std::filesystem::canonical(file.disk_path(), unreachable);
  if (path.empty()) return {};
  if (!mounts_) mounts_ = MountTable();
  return FilesystemOf(path, *mounts_);
}

// Only tensormount's read-only mounts are models. Its writable mounts are folders that `shrink` has compressed. Those
// folders do not count here: they hold the user's own files, which do not vanish when some model is deleted.
bool PlainBaseRules::IsInMountedModel(const Source& file) {
  const MountedFilesystem mount = FilesystemHolding(file);
  return mount.is_ours && mount.is_read_only;
}

bool PlainBaseRules::IsServedFromPack(const Source& file) {
  if (file.integrity() != Integrity::kNone) return true;
  return file.disk_path().empty() ? !remote::IsUrl(file.name()) : FilesystemHolding(file).is_ours;
}

Digest PlainBaseRules::HashOf(const Source& file) {
  const Key identity = file.identity();
  if (!hashes_.contains(identity)) hashes_.emplace(identity, job_.Sha256Of(file));
  return hashes_.at(identity);
}

bool PlainBaseRules::MayBeSameFile(const Source& base, const Source& original) {
  if (base.size() != original.size()) return false;
  if (IsSameFile(base, original)) return true;
  return (IsServedFromPack(base) || IsInMountedModel(original)) &&
         pack::SampleHashOf(base, job_.read) == pack::SampleHashOf(original, job_.read) &&
         HashOf(base) == HashOf(original);
}

void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job) {
  PlainBaseRules rules(job);
  for (const pack::FoundBase& base : pack.BaseFiles()) {
    for (const FolderEntry& entry : originals.entries) {
      if (!base.plain || entry.is_folder || entry.size != base.record.size) continue;
      if (!rules.MayBeSameFile(*base.plain, *originals.folder->Open(entry.name))) continue;
      throw Error(kUsage, originals.folder->Describe(entry.name),
                  "the pack needs this file as a base, so it is not a backup of this file",
                  "keep the file, or pack it without that base");
    }
  }
}

void PlainBaseRules::RequireLastingBase(const Source& base) {
  if (!IsInMountedModel(base)) return;
  throw Error(kUsage, base.name(),
              "a file of a mount cannot be a base, since it disappears when the model is unmounted or deleted",
              "name the mounted model itself as the base: " + FilesystemHolding(base).source);
}

}  // namespace tensormount
