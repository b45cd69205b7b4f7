#pragma once

// Presents the files in a pack as Sources and as a Folder.

#include "pack/read/pack_with_bases.h"

namespace tensormount::pack {

// Opens a file of `pack`, which must be a member of `family`. The file must not be a link.
SourcePtr OpenPackedFile(const std::shared_ptr<const PackWithBases>& family, const Contents& pack, uint32_t file,
                         Runtime& runtime);
// Like OpenPackedFile, but with the family's cheapest check level, so that a small read decodes little data.
SourcePtr OpenForSampling(const std::shared_ptr<const PackWithBases>& family, const Contents& pack, uint32_t file,
                          Runtime& runtime);
// Returns a Folder with all of the pack's files and directories.
FolderPtr FilesOf(const std::shared_ptr<const PackWithBases>& family, const Contents& pack, Runtime& runtime);

}  // namespace tensormount::pack
