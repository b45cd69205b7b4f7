#pragma once

#include <cstdint>
#include <string>

namespace tensormount {

// Differs at every boot. Empty without /proc.
const std::string& BootId();

// `type` is from statfs.
bool IsNetworkFilesystem(uint32_t type);

}  // namespace tensormount
