#pragma once

#include "pack/family.h"

namespace tensormount::pack {

// One file, and no link, of `pack`, which is a member of `family`.
SourcePtr OpenPackedFile(const std::shared_ptr<const Family>& family, const Contents& pack, uint32_t file,
                         Runtime& runtime);

}  // namespace tensormount::pack
