#pragma once

// Returns the command-line spelling of an option or command that an error message suggests, such as "--force".

#include <string_view>

#include "base/wording.h"

namespace tensormount {

std::string_view CommandLineWording(Term term);

}  // namespace tensormount
