#include "base/mount_table.h"

#include <mntent.h>

#include <climits>

#include "base/error.h"
#include "base/handle.h"

namespace tensormount {

std::vector<MountedFilesystem> MountTable() {
  const Handle<FILE, endmntent> file(setmntent("/proc/self/mounts", "re"));
  if (!file) throw SystemError("/proc/self/mounts", "open it");
  std::vector<MountedFilesystem> table;
  std::string line(16 * PATH_MAX, '\0');
  for (mntent entry{}; getmntent_r(file.get(), &entry, line.data(), static_cast<int>(line.size())) != nullptr;) {
    const Path point = entry.mnt_dir;
    // A mount hides the earlier mounts at or below its mount point. A mount on / is the exception. During boot, earlier
    // mounts such as /proc are moved into the new root filesystem. They stay visible, although the table may list them
    // before /.
    for (MountedFilesystem& earlier : table)
      earlier.is_covered |= point.has_relative_path() && IsWithin(earlier.point, point);
    table.push_back({point, entry.mnt_fsname, std::string_view(entry.mnt_type) == "fuse.tensormount",
                     hasmntopt(&entry, MNTOPT_RO) != nullptr});
  }
  return table;
}

MountedFilesystem FilesystemOf(const Path& path, const std::vector<MountedFilesystem>& table) {
  MountedFilesystem nearest{.point = "/"};
  for (const MountedFilesystem& mount : table) {
    if (!mount.is_covered && IsWithin(path, mount.point) && IsWithin(mount.point, nearest.point)) nearest = mount;
  }
  return nearest;
}

}  // namespace tensormount
