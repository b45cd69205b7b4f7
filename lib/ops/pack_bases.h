#pragma once

// Opens the bases for a new pack, and checks that readers will find them.

#include "open/place.h"
#include "pack/write/bases.h"

namespace tensormount {

// Opens the bases that the user named for a new pack. A file that is among `packed` is not used as a base, since the
// user will treat the pack as a copy of that file and may delete it.
pack::Bases OpenBases(std::span<const std::string> sources, const OpenOptions& open,
                      std::span<const pack::FileToPack> packed, Runtime& runtime);

// The bases of `written` that a reader on this machine will not find automatically once the pack is at `destination`.
std::vector<std::string> BasesElsewhere(const pack::Pack& written, const Path& destination, Runtime& runtime);

}  // namespace tensormount
