#pragma once

// Presents the files in a pack as a Folder.

#include "pack/read/pack_with_bases.h"

namespace tensormount::pack {

// Returns a Folder with all of the pack's files and directories.
FolderPtr FilesOf(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, Runtime& runtime);

}  // namespace tensormount::pack
