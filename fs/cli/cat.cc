#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"

namespace tensormount {

ExitStatus RunCat(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const DirectoryPtr root = OpenTree(arguments.source, arguments.settings, runtime).root;
  const Node node = FindInTree(root, arguments);
  if (node.directory) {
    throw UsageError(arguments.shown_source(), Quoted(arguments.path) + " is a folder",
                     "name a file in it, or use `extract`");
  }
  Job job{.threads = runtime.threads};
  job.Stream(*node.data, [](ByteSpan bytes) { Print(AsText(bytes)); });
  return kSuccess;
}

}  // namespace tensormount
