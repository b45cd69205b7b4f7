#pragma once

#include "pack/read/family.h"

namespace tensormount::pack {

// One file, and no link, of `pack`, which is a member of `family`.
SourcePtr OpenPackedFile(const std::shared_ptr<const Family>& family, const Contents& pack, uint32_t file,
                         Runtime& runtime);
// The same at the family's quickest level of checks, so that a small read decodes little.
SourcePtr OpenForSampling(const std::shared_ptr<const Family>& family, const Contents& pack, uint32_t file,
                          Runtime& runtime);
// All of its files and folders.
FolderPtr FilesOf(const std::shared_ptr<const Family>& family, const Contents& pack, Runtime& runtime);

}  // namespace tensormount::pack
