#pragma once

// Reads and writes POSIX access control lists (ACLs). If a file has an ACL, the group bits of its mode are only an
// upper limit (the ACL's mask), and the owning group may have fewer permissions.

#include <sys/stat.h>

#include <string>

#include "base/file.h"

namespace tensormount {

// Returns the file's ACL as the raw extended attribute, or an empty string if it has none.
std::string ReadAcl(const Path& path);
// Sets the file's ACL. An empty `acl` removes the ACL.
void WriteAcl(const Path& path, const std::string& acl);

// Returns `status`, the stat result for `path`, with reduced permission bits. The reduced bits grant nobody more access
// than the file's ACL does.
struct stat LimitedByAcl(struct stat status, const Path& path);

}  // namespace tensormount
