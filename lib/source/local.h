#pragma once

// Opens a local directory as a Folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// A folder on this machine; empty means the current one. Symlinks are followed but never resolved, so a file's
// siblings are those beside the link. Its files are read through the runtime's OpenFiles.
FolderPtr LocalFolder(const Path& path, Runtime& runtime);

}  // namespace tensormount
