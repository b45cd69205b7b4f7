#pragma once

// Opens the models that a new pack will store differences from (its bases), and checks that readers will find them.

#include "open/place.h"
#include "pack/write/bases.h"

namespace tensormount {

// Opens the delta bases that the user named in `sources`. Skips any file that is also among `packed`, the files being
// packed. The user will treat the pack as a backup of such a file, and may delete the original.
pack::Bases OpenBases(std::span<const std::string> sources, const OpenOptions& open,
                      std::span<const pack::FileToPack> packed, Runtime& runtime);

// Returns the names of the files that `written` depends on and that a reader on this machine will not find by itself,
// once the pack is at `destination`.
std::vector<std::string> BasesElsewhere(const pack::Pack& written, const Path& destination, Runtime& runtime);

}  // namespace tensormount
