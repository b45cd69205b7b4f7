#include "daemon/mount.h"

#include <unistd.h>

#include "base/log.h"
#include "cli/common.h"
#include "daemon/unmount.h"

namespace tensormount {

namespace {

// A URL has none.
Attributes AttributesOf(const std::string& source) {
  struct stat status {};
  return stat(source.c_str(), &status) == 0 ? Attributes::Of(status) : Attributes{};
}

}  // namespace

ExitStatus RunMount(const Arguments& arguments) {
  const auto open = [&](Runtime& runtime) {
    const auto [root, model] = OpenTree(arguments.source, arguments.settings, runtime);
    if (!model) return Served{root, AttributesOf(arguments.source)};
    WarnOfSkipped(*model);
    return Served{root, model->attributes, model->tensor_bytes(), model->tensors.size()};
  };
  // `mount -a` compares this with fstab to see what is mounted already.
  std::error_code missing;
  const Path absolute = std::filesystem::absolute(arguments.source, missing);
  Mount({std::filesystem::exists(absolute, missing) ? absolute.string() : arguments.shown_source(),
         arguments.destination, arguments.settings.mount, arguments.settings.runtime, open});
  return kSuccess;
}

// To mount(8), `nofail` means that a source which is not there is no error.
ExitStatus RunMountHelper(const Arguments& arguments) {
  const bool is_absent =
      !remote::IsUrl(arguments.source) && access(arguments.source.c_str(), F_OK) != 0 && errno == ENOENT;
  if (!arguments.settings.nofail || !is_absent) return RunMount(arguments);
  LogWarning(arguments.source + ": not mounted, since it does not exist");
  return kSuccess;
}

ExitStatus RunUnmount(const Arguments& arguments) {
  Unmount(arguments.destination, arguments.lazy);
  return kSuccess;
}

}  // namespace tensormount
