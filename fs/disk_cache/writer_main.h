#pragma once

// The entry point of the cache's writer process.

#include <optional>
#include <span>

namespace tensormount {

// If this process is the child of a WriterProcess, serves the parent's requests and returns an exit status. In any
// other process, returns nullopt.
std::optional<int> RunCacheWriter(std::span<char*> argv);

}  // namespace tensormount
