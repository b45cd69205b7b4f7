#pragma once

// The original path and attributes of a file that an earlier release compressed and replaced with a symlink.

#include <map>
#include <optional>
#include <string>

#include "base/attributes.h"
#include "base/file.h"

namespace tensormount::store {

// The path that a stored file had, and the attributes that are needed to restore the file at that path.
struct Origin {
  // Sets the file's owner, group, mode, times and extended attributes. If the group or the ACL cannot be set, the group
  // gets no more permissions than other users have.
  void ApplyTo(const File& file) const;
  // Keeps only the permissions that `other` grants too, and the earlier of the two mtimes.
  void LimitTo(const Origin& other);
  Attributes attributes() const;
  // Changes the path to `place`, for a symlink that has been moved or copied there.
  void MoveTo(const Path& place);
  // Whether the filesystem that `path` was on is not mounted now. A symlink at `path` may then exist but be
  // unreachable.
  bool IsDiskUnmounted() const;

  Path path;
  // The last component of the target of the symlink that replaced the file. Renaming the symlink does not change this.
  std::string name;
  Stamp stamp;
  timespec accessed{};
  std::optional<gid_t> group;
  std::map<std::string, std::string> extended_attributes;  // The user.* attributes and the ACL.
  // Another symlink that pointed to the file, such as one in a Hugging Face snapshot. It is shown to the user, because
  // its name says more than the hash that a blob is named by.
  Path alias;
  Path mount_point;            // The mount point of the filesystem that the file was on.
  std::optional<uid_t> owner;  // Unlike the other members, this is not saved to disk.
  Path hard_link_set;  // If the file had several hard links, the path of the first. It identifies the group of links.
};

}  // namespace tensormount::store
