#pragma once

// Files that `extract --keep-going` wrote with zeros in place of lost data. Only their names show the loss.

#include <string>
#include <string_view>

#include "source/folder.h"

namespace tensormount {

inline constexpr std::string_view kSalvagedSuffix = ".damaged";

// Returns the name that the file would have if it were intact.
std::string WithoutSalvagedSuffix(const std::string& name);

// Throws if `name` is such a file, whose zeros would otherwise be served as weights.
void RequireNotSalvaged(const Folder& folder, const std::string& name);

}  // namespace tensormount
