#include "c/library_runtime.h"

namespace tensormount {

// The library uses no disk cache. LMDB needs a SIGBUS handler to survive a damaged file, and a library must not install
// signal handlers. Also, the application may fork, and an open LMDB database must not be used after a fork.
RuntimeOptions LibraryRuntime(const Settings& settings, std::stop_token stop,
                              std::function<void(std::string_view)> warn) {
  // Keep few files open. They count against the application's descriptor limit, and the application may open many
  // models.
  constexpr size_t kMaxDescriptors = 64;
  const auto log = [warn = std::move(warn)](Severity severity, std::string_view line) {
    if (severity == Severity::kWarning) warn(line);
  };
  return {.cache = {.memory_bytes = settings.memory_bytes},
          .files = {.max_descriptors = kMaxDescriptors},
          .threads = settings.threads,
          .threads_ahead = settings.threads_ahead,
          .verify = settings.verify,
          .verify_sha256 = settings.verify_sha256,
          .assume = settings.assume,
          .stop = std::move(stop),
          .log = log};
}

}  // namespace tensormount
