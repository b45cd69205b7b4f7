#pragma once

// How the library's messages spell options and commands for a user of the command line.

#include <string_view>

#include "base/wording.h"

namespace tensormount {

std::string_view CommandLineWording(Term term);

}  // namespace tensormount
