#include "ops/plain_base_rules.h"

#include "base/mount_table.h"
#include "pack/read/plain_base.h"
#include "remote/url.h"

namespace tensormount {
namespace {

MountedFilesystem FilesystemHolding(const Source& file) {
  return file.disk_path().empty() ? MountedFilesystem()
                                  : FilesystemOf(std::filesystem::weakly_canonical(file.disk_path()));
}

bool IsServedFromPack(const Source& file) {
  return file.disk_path().empty() ? !remote::IsUrl(file.name()) : FilesystemHolding(file).is_ours;
}

}  // namespace

bool MayBeSameFile(const Source& base, const Source& original, Job& job) {
  if (base.size() != original.size()) return false;
  if (base.identity() == original.identity()) return true;
  return IsServedFromPack(base) && pack::SampleHashOf(base, job.read) == pack::SampleHashOf(original, job.read) &&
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

void RequireNoBaseFrom(const Path& destination, const pack::Pack& pack) {
  if (!LinkStatus(destination)) return;
  for (const pack::FoundBase& base : pack.BaseFiles()) {
    if (!base.plain) continue;
    const MountedFilesystem mount = FilesystemHolding(*base.plain);
    if (!mount.is_ours || !mount.is_read_only) continue;  // A shrunk folder is writable, and is served from its store.
    throw Error(kRefused, destination.native(),
                "the base " + base.place + " is in a mount, which may be served from this file",
                "choose another name for the new pack, or name the mounted model itself as the base");
  }
}

}  // namespace tensormount
