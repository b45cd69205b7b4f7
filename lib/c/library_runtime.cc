#include "c/library_runtime.h"

namespace tensormount {

// There is no disk cache, because LMDB needs a SIGBUS handler to survive a damaged file and may not be used across a
// fork.
RuntimeOptions LibraryRuntime(const Settings& settings, std::stop_token stop,
                              std::function<void(std::string_view)> warn) {
  // Keep few files open, since they count against the application's limit and it may open many models.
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
