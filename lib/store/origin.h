#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/attributes.h"
#include "base/file.h"

namespace tensormount::store {

// Where a file lay, and all that is needed to put it back as it was.
struct Origin {
  // Where the group cannot be given, its permissions are not either.
  void ApplyTo(const File& file) const;
  // Leaves only what `other` allows too, and the earlier time.
  void LimitTo(const Origin& other);
  Attributes attributes() const;
  void MoveTo(const Path& place);
  // Then its link may be there, unseen.
  bool IsDiskAway() const;

  Path path;
  std::string name;  // The last part of its link, which stays the same when that is renamed.
  Stamp stamp;
  timespec accessed{};
  std::optional<gid_t> group;
  std::map<std::string, std::string> extended_attributes;  // The user's own, and the access control list.
  Path alias;        // A symlink that led to it, such as a Hub snapshot's, which says more than a blob's name.
  Path mount_point;  // Of the disk that it lay on.
  std::optional<uid_t> owner;  // Not recorded.
  Path hard_link_set;          // The first of its names, if it had several.
};

}  // namespace tensormount::store
