#pragma once

// Opens a new pack's delta bases, and checks that readers will find them. A delta base is another model: the pack
// stores only its differences from that model.

#include "open/place.h"
#include "pack/write/bases.h"

namespace tensormount {

// Opens the delta bases that the user named in `sources`. A file that is being packed (one of `packed`) is never used
// as a base. The user may delete such a file after packing, and the pack would then be unreadable.
pack::Bases OpenBases(std::span<const std::string> sources, const OpenOptions& open,
                      std::span<const pack::FileToPack> packed, Runtime& runtime);

// Returns the names of the delta bases that a reader on this machine will not find automatically. Assumes that the pack
// `written` will be at `destination`.
std::vector<std::string> BasesElsewhere(const pack::Pack& written, const Path& destination, Runtime& runtime);

}  // namespace tensormount
