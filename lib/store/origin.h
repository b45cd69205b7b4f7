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
  // Keeps only the permissions that `other` grants too, except that the owner can always read. Keeps the earlier of the
  // two mtimes.
  void LimitTo(const Origin& other);
  Attributes attributes() const;
  // Sets `path` to `place`. Call this when the file's symlink has been moved or copied to `place`.
  void MoveTo(const Path& place);
  // Whether the filesystem that held `path` is currently unmounted. If so, we cannot tell whether a symlink still
  // exists at `path`.
  bool IsDiskUnmounted() const;

  Path path;
  // The file was replaced with a symlink to STORE/mnt/SHA256/NAME, and this is NAME. It stays the same if the user
  // renames the symlink.
  std::string name;
  Stamp stamp;
  timespec accessed{};
  std::optional<gid_t> group;
  std::map<std::string, std::string> extended_attributes;  // The user.* attributes and the ACL.
  // A more readable path to show to the user, taken from a symlink to the file. For example, a Hugging Face blob is
  // named by its hash, but its symlink in a snapshot has a name such as model.safetensors.
  Path alias;
  Path mount_point;            // The mount point of the filesystem that the file was on.
  std::optional<uid_t> owner;  // Unlike the other members, this is not saved to disk.
  // If the file had several hard links, this is the path of the first link. All of the links have the same value here.
  Path hard_link_set;
};

}  // namespace tensormount::store
