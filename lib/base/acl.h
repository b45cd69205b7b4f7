#pragma once

#include <sys/stat.h>

#include <string>

#include "base/file.h"

// POSIX access control lists. With one, a file's group bits are a mask, and no longer what its group may do.
namespace tensormount {

// The list as its extended attribute has it, or nothing.
std::string ReadAcl(const Path& path);
// An empty `acl` removes the list.
void WriteAcl(const Path& path, const std::string& acl);

// `status`, which is that of `path`, with a mode that admits nobody whom the file's list shuts out.
struct stat LimitedByAcl(struct stat status, const Path& path);

}  // namespace tensormount
