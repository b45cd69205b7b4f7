#pragma once

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// A folder on this machine; empty means the current one. Symlinks are followed but never resolved, so a file's
// siblings are those beside the link. An open file survives deletion and renaming, and fails once it is rewritten.
FolderPtr LocalFolder(const Path& path, Runtime& runtime);

// A mount holds every shard open.
void RaiseOpenFileLimit();

}  // namespace tensormount
