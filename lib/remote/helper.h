#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/file.h"

namespace tensormount::remote {

struct Waiting {
  std::stop_token stop;                // Ends the helper, and the wait with Cancelled.
  std::function<void()> when_delayed;  // Called once, after a few seconds.
};

// What a shell command prints when run in `folder`. None if it fails.
std::optional<std::string> OutputOf(const std::string& command, const Path& folder, const Waiting& wait);

}  // namespace tensormount::remote
