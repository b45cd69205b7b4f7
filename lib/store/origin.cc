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

// It may be a copy, which must not become one file with the original.
void Origin::MoveTo(const Path& place) {
  path = place;
  alias = hard_link_set = Path();
  for (mount_point = path.parent_path(); !IsMountPoint(mount_point);) mount_point = mount_point.parent_path();
}

bool Origin::IsDiskAway() const { return !mount_point.empty() && !IsMountPoint(mount_point); }

void Origin::ApplyTo(const File& file) const {
  // False where we may not, or the filesystem keeps no such thing.
  const auto is_done = [&](int result) {
    if (result == 0 || errno == EPERM || errno == EOPNOTSUPP || errno == ENODATA || errno == EINVAL) return result == 0;
    throw SystemError(file.name(), "set its time and permissions");
  };
  const int descriptor = file.descriptor();
  if (owner) is_done(fchown(descriptor, *owner, static_cast<gid_t>(-1)));
  bool is_as_shared = group && is_done(fchown(descriptor, static_cast<uid_t>(-1), *group));
  is_done(fremovexattr(descriptor, kAccessList));  // It may have inherited one.
  for (const auto& [key, value] : extended_attributes) {
    is_as_shared &= is_done(fsetxattr(descriptor, key.c_str(), value.data(), value.size(), 0)) || key != kAccessList;
  }
  const mode_t as_for_everyone = (stamp.permissions & S_IRWXO) << 3;
  is_done(fchmod(descriptor, stamp.permissions & (is_as_shared ? ACCESSPERMS : ~S_IRWXG | as_for_everyone)));
  const std::array<timespec, 2> times = {accessed, stamp.modified};
  is_done(futimens(descriptor, times.data()));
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

// With a list, the mode alone does not say who is shut out.
Attributes Origin::attributes() const {
  const mode_t readers = extended_attributes.contains(kAccessList) ? S_IRUSR : 0444;
  return {stamp.modified, stamp.permissions & readers, group.value_or(static_cast<gid_t>(-1))};
}

}  // namespace tensormount::store
