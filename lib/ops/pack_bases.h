#pragma once

#include "open/place.h"
#include "pack/write/bases.h"

namespace tensormount {

// Opens the SOURCEs that a pack is to be written against. A file that is among `packed` is no base, since the user is
// about to take the pack for a copy of it.
pack::Bases OpenBases(std::span<const std::string> sources, const OpenOptions& open,
                      std::span<const pack::FileToPack> packed, Runtime& runtime);

// Those of its bases that a reader on this machine will not find by itself, once it is at `destination`.
std::vector<std::string> BasesElsewhere(const pack::Pack& written, const Path& destination, Runtime& runtime);

}  // namespace tensormount
