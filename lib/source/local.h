#pragma once

// Opens a local directory as a Folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Opens a local folder. An empty `path` means the working directory. Symlinks are followed but never resolved, so a
// file's siblings are those beside the link. Its files are read through the runtime's OpenFiles.
FolderPtr LocalFolder(const Path& path, Runtime& runtime);

}  // namespace tensormount
