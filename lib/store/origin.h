#pragma once

// The original path and attributes of a file that a legacy symlink replaced.

#include <map>
#include <optional>
#include <string>

#include "base/attributes.h"
#include "base/file.h"

namespace tensormount::store {

// Where a file was, and the metadata needed to restore it there.
struct Origin {
  // Sets the file's owner, group, mode, times and extended attributes. If the group or the ACL cannot be set, the group
  // gets no more permissions than other users have.
  void ApplyTo(const File& file) const;
  // Keeps only the permissions that `other` grants too, and the earlier of the two mtimes.
  void LimitTo(const Origin& other);
  Attributes attributes() const;
  // Changes the path to `place`, for a symlink that has been moved or copied there.
  void MoveTo(const Path& place);
  // Whether the file's disk is unmounted, in which case its symlink may exist but cannot be seen.
  bool IsDiskUnmounted() const;

  Path path;
  // The last component of the symlink's target, which stays the same when the symlink is renamed.
  std::string name;
  Stamp stamp;
  timespec accessed{};
  std::optional<gid_t> group;
  std::map<std::string, std::string> extended_attributes;  // The user.* attributes and the ACL.
  // A symlink that pointed to the file, such as one in a Hub snapshot. Its name is more informative than a blob's.
  Path alias;
  Path mount_point;            // The mount point of the filesystem that the file was on.
  std::optional<uid_t> owner;  // Not saved in the record.
  Path hard_link_set;          // The file's first path, if it had several hard links.
};

}  // namespace tensormount::store
