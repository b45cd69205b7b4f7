#pragma once

// Facts about the machine and the user.

#include <cstdint>
#include <string>

#include "base/file.h"

namespace tensormount {

// An identifier that changes at every boot. Empty without /proc.
const std::string& BootId();

// $HOME, or else the home directory in the user database. Throws if there is none.
Path HomeFolder();

// `type` is the f_type that statfs reports.
bool IsNetworkFilesystem(uint32_t type);

}  // namespace tensormount
