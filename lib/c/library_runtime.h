#pragma once

// Configures the Runtime for use as a library.

#include "options/settings.h"

namespace tensormount {

// The runtime options for running inside an application's process. `warn` may be called from any thread.
RuntimeOptions LibraryRuntime(const Settings& settings, std::stop_token stop,
                              std::function<void(std::string_view)> warn);

}  // namespace tensormount
