#pragma once

#include "source/folder.h"
#include "tree/node.h"

namespace tensormount {

// `folder` as a directory, under its own names. Each level is listed when first used.
DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data);

}  // namespace tensormount
