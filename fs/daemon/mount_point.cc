#include "daemon/mount_point.h"

#include <unistd.h>

#include "base/error.h"
#include "daemon/mount_status.h"
#include "daemon/unmount.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

}  // namespace

void MountPoint::RequireFree(const Path& path) {
  const Path resolved = ResolveMountPoint(path);
  if (IsOurMount(resolved)) {
    if (!IsDaemonDead(resolved)) {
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
