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

// Both parsers take the arguments after the program's name, and throw a kUsage error if those are wrong.
Action ParseCommandLine(std::vector<std::string> words);
// Parses the arguments that mount(8) passes to its helper, mount.tensormount.
Action ParseMountHelperLine(std::vector<std::string> words);

}  // namespace tensormount
