#include "daemon/mount_point.h"

#include <mntent.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/handle.h"
#include "daemon/unmount.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

// statvfs is never answered from the kernel's caches.
bool IsDead(const Path& path) {
  struct statvfs unused {};
  return statvfs(path.c_str(), &unused) != 0 && IsDaemonGone(errno);
}

}  // namespace

Path ResolveMountPoint(const Path& path) {
  std::error_code failure;
  Path absolute = fs::absolute(path);
  while (!absolute.has_filename() && absolute.has_relative_path()) absolute = absolute.parent_path();
  const Path resolved = fs::weakly_canonical(absolute, failure);
  return failure ? fs::weakly_canonical(absolute.parent_path()) / absolute.filename() : resolved;
}

std::optional<std::string> SourceOfOurMount(const Path& path) {
  const Handle<FILE, endmntent> table(setmntent("/proc/self/mounts", "re"));
  if (!table) throw SystemError("/proc/self/mounts", "open it");
  std::optional<std::string> source;
  while (const mntent* mount = getmntent(table.get())) {
    if (path != mount->mnt_dir) continue;
    const bool is_ours = std::string_view(mount->mnt_type) == "fuse.tensormount";
    source = is_ours ? std::optional<std::string>(mount->mnt_fsname) : std::nullopt;
  }
  return source;
}

bool IsServed(const Path& path) { return IsOurMount(path) && !IsDead(path); }

void MountPoint::RequireFree(const Path& path) {
  const Path resolved = ResolveMountPoint(path);
  if (IsOurMount(resolved)) {
    if (!IsDead(resolved)) {
      throw Error(kRefused, path.string(), "the mount point is busy: a model is mounted here already",
                  "unmount it, or choose another folder");
    }
    Unmount(resolved, true);
  }
  std::error_code failure;
  const fs::file_status status = fs::status(resolved, failure);
  if (status.type() == fs::file_type::not_found) return;
  if (failure) throw SystemError(path.string(), "mount on it", failure.value());
  if (!fs::is_directory(status)) {
    throw Error(kRefused, path.string(), "the mount point is not a folder", "name a new or empty folder");
  }
  if (!fs::is_empty(resolved)) {
    throw Error(kRefused, path.string(), "the mount point is busy: it holds files that the mount would hide",
                "name a new or empty folder");
  }
}

MountPoint::MountPoint(const Path& path) : path_(ResolveMountPoint(path)) {
  RequireFree(path);
  for (Path missing = path_; !fs::exists(missing); missing = missing.parent_path()) outermost_created_ = missing;
  std::error_code failure;
  fs::create_directories(path_, failure);
  if (failure) throw SystemError(path.string(), "create the mount point", failure.value());
}

MountPoint::~MountPoint() {
  if (!outermost_created_) return;
  for (Path created = path_; rmdir(created.c_str()) == 0 && created != *outermost_created_;) {
    created = created.parent_path();
  }
}

}  // namespace tensormount
