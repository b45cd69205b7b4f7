#pragma once

// Opens a local directory as a Folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Opens a local folder. An empty `path` means the working directory. Files are opened through `runtime.files`. Reading
// a symlink gives the target's bytes, but the file keeps the link's path. Related files, such as config.json, are
// therefore looked up beside the link and not beside the target.
FolderPtr LocalFolder(const Path& path, Runtime& runtime);

}  // namespace tensormount
