#include "source/runtime.h"

#include "base/text.h"

namespace tensormount {

// A background task holds a source, which holds a reference to the runtime. If the task dropped the last reference, the
// runtime's destructor would try to join the very thread that it runs on. To prevent that, the caller gets a separate
// shared_ptr, whose deleter stops the threads before it releases the runtime.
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
