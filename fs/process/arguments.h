#pragma once

// Hides credentials in the command line from other users.

#include <span>
#include <string>
#include <vector>

namespace tensormount {

// Returns unmodified copies of the arguments. Then masks each URL in the originals if the URL may hold a password or a
// signature. Other users can read the originals, for example with `ps`.
std::vector<std::string> TakeArguments(std::span<char*> arguments);

}  // namespace tensormount
