#include "daemon/mount.h"

#include "cli/common.h"
#include "daemon/unmount.h"
#include "tree/tree.h"

namespace tensormount {

ExitStatus RunMount(const Arguments& arguments) {
  const auto open = [&](Runtime& runtime) {
    const std::shared_ptr<const Model> model = OpenSource(arguments.source, arguments.settings, runtime);
    WarnOfSkipped(*model);
    return Served{MakeTree(model, arguments.settings.views, runtime), model->attributes, model->tensor_bytes(),
                  model->tensors.size()};
  };
  // `mount -a` compares this with fstab to see what is mounted already.
  std::error_code missing;
  const Path absolute = std::filesystem::absolute(arguments.source, missing);
  Mount({std::filesystem::exists(absolute, missing) ? absolute.string() : arguments.source, arguments.destination,
         arguments.settings.mount, arguments.settings.runtime, open});
  return kSuccess;
}

ExitStatus RunUnmount(const Arguments& arguments) {
  Unmount(arguments.destination, arguments.lazy);
  return kSuccess;
}

}  // namespace tensormount
