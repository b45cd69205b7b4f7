#pragma once

// Opens a local directory as a Folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Opens a local folder. An empty `path` means the working directory. A symlink is followed for reading but keeps its
// own path, so related files are looked for beside the link and not beside its target. Files are opened through
// `runtime.files`.
FolderPtr LocalFolder(const Path& path, Runtime& runtime);

}  // namespace tensormount
