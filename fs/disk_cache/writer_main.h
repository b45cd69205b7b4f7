#pragma once

#include <optional>
#include <span>

namespace tensormount {

// If a WriterProcess started this process, does its work and returns the exit status.
std::optional<int> RunCacheWriter(std::span<char*> argv);

}  // namespace tensormount
