#pragma once

// Hides credentials in the command line from other users.

#include <span>
#include <string>
#include <vector>

namespace tensormount {

// Copies the arguments, and then overwrites each URL among them that may hold a password or a signature. Any user can
// read a process's arguments, as `ps` does.
std::vector<std::string> TakeArguments(std::span<char*> arguments);

}  // namespace tensormount
