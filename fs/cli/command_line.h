#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/arguments.h"

namespace tensormount {

using Command = std::function<ExitStatus()>;

// Both take the words after the program's name, and throw UsageError.
Command ParseCommandLine(std::vector<std::string> words);
// As mount(8) calls mount.tensormount.
Command ParseMountHelperLine(std::vector<std::string> words);

}  // namespace tensormount
