#pragma once

// The entry point of the cache's writer process.

#include <optional>
#include <span>

namespace tensormount {

// If a WriterProcess started this process, serves its requests and returns the exit status. Otherwise returns nullopt.
std::optional<int> RunCacheWriter(std::span<char*> argv);

}  // namespace tensormount
