#include "source/runtime.h"

#include "base/text.h"

namespace tensormount {

// A background task holds a source, and so a reference to the runtime. If that were the last reference, the destructor
// would join the task's own thread. So the caller gets a separate handle, whose deleter stops the threads first.
RuntimePtr Runtime::Start(const RuntimeOptions& options) {
  RuntimePtr shared(new Runtime(options));
  Runtime* const runtime = shared.get();
  return {runtime,
          [shared = std::move(shared)](Runtime*) mutable { std::exchange(shared, nullptr)->background.Close(); }};
}

RuntimePtr Runtime::StartIsolated(bool verify) const {
  RuntimeOptions isolated = options;
  isolated.cache.open_disk = nullptr;
  isolated.verify = verify;
  isolated.verify_sha256 = verify;
  return Start(isolated);
}

RuntimePtr Runtime::StartQuiet() const {
  RuntimeOptions quiet = options;
  quiet.cache.open_disk = nullptr;
  quiet.log = [](Severity, std::string_view) {};
  return Start(quiet);
}

void Runtime::Note(std::string_view message) const { options.log(Severity::kNote, Printable(message)); }

void Runtime::Warn(std::string_view message) const { options.log(Severity::kWarning, Printable(message)); }

}  // namespace tensormount
