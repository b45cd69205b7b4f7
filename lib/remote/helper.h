#pragma once

// Runs an external command, such as an AWS credential_process, and collects its output.

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/file.h"

namespace tensormount::remote {

struct Waiting {
  std::stop_token stop;                // A stop request kills the command, and OutputOf then throws Cancelled.
  std::function<void()> when_delayed;  // Called once if the command is still running after a few seconds.
};

// Runs a shell command in `folder` and returns its output, or nullopt if it fails.
std::optional<std::string> OutputOf(const std::string& command, const Path& folder, const Waiting& wait);

}  // namespace tensormount::remote
