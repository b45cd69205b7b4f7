#pragma once

// Turns the program's arguments into the command to run.

#include <exception>
#include <functional>
#include <string>
#include <vector>

namespace tensormount {

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kWrongUsage = 2, kFailure = 3 };
ExitStatus StatusOf(const std::exception& failure);

using Action = std::function<ExitStatus()>;

// Both take the words after the program's name, and throw kUsage.
Action ParseCommandLine(std::vector<std::string> words);
// As mount(8) calls mount.tensormount.
Action ParseMountHelperLine(std::vector<std::string> words);

}  // namespace tensormount
