#pragma once

// Hides credentials in the command line from other users.

#include <span>
#include <string>
#include <vector>

namespace tensormount {

// Returns copies of the arguments. In the originals, it overwrites each URL that may hold a password or a signature,
// because any user can read a process's arguments, as `ps` does.
std::vector<std::string> TakeArguments(std::span<char*> arguments);

}  // namespace tensormount
