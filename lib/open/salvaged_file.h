#pragma once

// Recognises incomplete files from `extract --keep-going`. That command writes zeros in place of unrecoverable data,
// and adds ".damaged" to the file's name. The suffix is the only sign that data is missing.

#include <string>
#include <string_view>

#include "source/folder.h"

namespace tensormount {

inline constexpr std::string_view kSalvagedSuffix = ".damaged";

// Returns `name` without its ".damaged" suffix, if it has one.
std::string WithoutSalvagedSuffix(const std::string& name);

// Throws if `name` ends in ".damaged". Such a file has zeros in place of lost data, which must not be served as
// weights.
void RequireNotSalvaged(const Folder& folder, const std::string& name);

}  // namespace tensormount
