#include "ops/plain_base_rules.h"

#include "base/mount_table.h"
#include "pack/read/plain_base.h"
#include "remote/url.h"

namespace tensormount {
namespace {

MountedFilesystem FilesystemHolding(const Source& file) {
  std::error_code unreachable;  // For example, the file is in a shrunk folder that is not mounted.
  const Path path = file.disk_path().empty() ? Path() : std::filesystem::canonical(file.disk_path(), unreachable);
  return path.empty() ? MountedFilesystem() : FilesystemOf(path);
}

// Model mounts are read-only. A shrunk folder's mount is writable, and its files are permanent.
bool IsInMountedModel(const Source& file) {
  const MountedFilesystem mount = FilesystemHolding(file);
  return mount.is_ours && mount.is_read_only;
}

bool IsServedFromPack(const Source& file) {
  if (file.integrity() != Integrity::kNone) return true;
  return file.disk_path().empty() ? !remote::IsUrl(file.name()) : FilesystemHolding(file).is_ours;
}

}  // namespace

bool MayBeSameFile(const Source& base, const Source& original, Job& job) {
  if (base.size() != original.size()) return false;
  if (base.identity() == original.identity()) return true;
  return (IsServedFromPack(base) || IsInMountedModel(original)) &&
         pack::SampleHashOf(base, job.read) == pack::SampleHashOf(original, job.read) &&
         job.Sha256Of(base) == job.Sha256Of(original);
}

void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job) {
  for (const pack::FoundBase& base : pack.BaseFiles()) {
    for (const FolderEntry& entry : originals.entries) {
      if (!base.plain || entry.is_folder || entry.size != base.record.size) continue;
      if (!MayBeSameFile(*base.plain, *originals.folder->Open(entry.name), job)) continue;
      throw Error(kUsage, originals.folder->Describe(entry.name),
                  "the pack needs this file as a base, and so is no copy of it",
                  "keep the file, or pack it without that base");
    }
  }
}

void RequireLastingBase(const Source& base) {
  if (!IsInMountedModel(base)) return;
  throw Error(kUsage, base.name(), "a file of a mount cannot be a base, since it goes when the mount or its model does",
              "name the mounted model itself as the base: " + FilesystemHolding(base).source);
}

}  // namespace tensormount
