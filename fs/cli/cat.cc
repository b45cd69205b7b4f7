#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"
#include "tree/tree.h"

namespace tensormount {

ExitStatus RunCat(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const DirectoryPtr root =
      MakeTree(OpenSource(arguments.source, arguments.settings, runtime), arguments.settings.views, runtime);
  const Node node = FindInTree(root, arguments);
  if (node.directory) {
    throw UsageError(arguments.source, Quoted(arguments.path) + " is a folder", "name a file in it, or use `extract`");
  }
  Job job{.threads = runtime.threads};
  job.Stream(*node.data, [](ByteSpan bytes) { Print(AsText(bytes)); });
  return kSuccess;
}

}  // namespace tensormount
