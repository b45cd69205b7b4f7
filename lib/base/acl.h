#pragma once

// POSIX access control lists. With an ACL, a file's group bits are a mask, and not the group's own permissions.

#include <sys/stat.h>

#include <string>

#include "base/file.h"

namespace tensormount {

// Returns the file's ACL as the raw extended attribute, or an empty string if it has none.
std::string ReadAcl(const Path& path);
// An empty `acl` removes the list.
void WriteAcl(const Path& path, const std::string& acl);

// Returns `status`, the status of `path`, with its mode reduced so that it grants nothing that the file's ACL denies.
struct stat LimitedByAcl(struct stat status, const Path& path);

}  // namespace tensormount
