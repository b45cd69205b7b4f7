#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/attributes.h"
#include "base/file.h"

namespace tensormount::store {

// Where a file lay, and all that is needed to put it back as it was.
struct Origin {
  static Origin Of(const Path& path, const File& file, const struct stat& status);

  // Where the group cannot be given, its permissions are not either.
  void ApplyTo(const File& file) const;
  // Leaves only what `other` allows too, and the earlier time.
  void LimitTo(const Origin& other);
  Attributes attributes() const;

  Path path;
  std::string name;  // The last part of its link, which stays the same when that is renamed.
  Stamp stamp;
  timespec accessed{};
  std::optional<gid_t> group;
  std::map<std::string, std::string> extended_attributes;  // The user's own, and the access control list.
  Path hard_link_set;                                      // The first of its names, if it had several.
};

}  // namespace tensormount::store
