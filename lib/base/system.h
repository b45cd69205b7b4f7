#pragma once

// Facts about the machine and the user.

#include <cstdint>
#include <string>

#include "base/file.h"

namespace tensormount {

// Differs at every boot. Empty without /proc.
const std::string& BootId();

// $HOME, or else what the user database says. Throws if there is none.
Path HomeFolder();

// `type` is from statfs.
bool IsNetworkFilesystem(uint32_t type);

}  // namespace tensormount
