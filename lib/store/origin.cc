#include "store/origin.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "base/kernel.h"

namespace tensormount::store {
namespace {

constexpr const char* kAccessList = "system.posix_acl_access";

bool IsMountPoint(const Path& folder) {
  struct statx status {};
  return !folder.has_relative_path() || (statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
                                         (status.stx_attributes & kernel::kStatxIsMountRoot) != 0);
}

}  // namespace

// The symlink at `place` may be a copy, and a copy must not be restored as a hard link to the original file. That is
// why `hard_link_set` is cleared.
void Origin::MoveTo(const Path& place) {
  path = place;
  alias.clear();
  hard_link_set.clear();
  mount_point = path.parent_path();
  while (!IsMountPoint(mount_point)) mount_point = mount_point.parent_path();
}

bool Origin::IsDiskUnmounted() const { return !mount_point.empty() && !IsMountPoint(mount_point); }

void Origin::ApplyTo(const File& file) const {
  // Returns false if the call is not permitted or the filesystem does not support it, and throws on other errors.
  const auto succeeded = [&](int result) {
    if (result == 0 || errno == EPERM || errno == EOPNOTSUPP || errno == ENODATA || errno == EINVAL) return result == 0;
    throw SystemError(file.name(), "set its time and permissions");
  };
  const int descriptor = file.descriptor();
  if (owner) succeeded(fchown(descriptor, *owner, static_cast<gid_t>(-1)));
  bool has_same_group_and_acl = group && succeeded(fchown(descriptor, static_cast<uid_t>(-1), *group));
  succeeded(fremovexattr(descriptor, kAccessList));  // The file may have inherited an ACL from its directory.
  for (const auto& [key, value] : extended_attributes) {
    has_same_group_and_acl &=
        succeeded(fsetxattr(descriptor, key.c_str(), value.data(), value.size(), 0)) || key != kAccessList;
  }
  const mode_t others_bits_as_group = (stamp.permissions & S_IRWXO) << 3;
  succeeded(
      fchmod(descriptor, stamp.permissions & (has_same_group_and_acl ? ACCESSPERMS : ~S_IRWXG | others_bits_as_group)));
  const std::array<timespec, 2> times = {accessed, stamp.modified};
  succeeded(futimens(descriptor, times.data()));
}

void Origin::LimitTo(const Origin& other) {
  stamp.permissions &= other.stamp.permissions | S_IRUSR;
  if (other.stamp.modified.tv_sec < stamp.modified.tv_sec) stamp.modified = other.stamp.modified;
  if (group != other.group) group.reset();
  if (extended_attributes == other.extended_attributes) return;
  if (extended_attributes.contains(kAccessList) || other.extended_attributes.contains(kAccessList)) {
    stamp.permissions &= S_IRWXU;
  }
  extended_attributes.clear();
}

// If the file had an ACL, its mode alone does not show who was denied access. To be safe, only the owner may then read.
Attributes Origin::attributes() const {
  const mode_t readers = extended_attributes.contains(kAccessList) ? S_IRUSR : 0444;
  return {stamp.modified, stamp.permissions & readers, group.value_or(static_cast<gid_t>(-1))};
}

}  // namespace tensormount::store
