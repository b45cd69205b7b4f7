#include "ops/extract.h"

#include "cli/common.h"
#include "tree/tree.h"

namespace tensormount {

ExitStatus RunExtract(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const auto model = OpenSource(arguments.source, arguments.settings, runtime);
  WarnOfSkipped(*model);
  const DirectoryPtr root = MakeTree(model);
  const Node node = FindInTree(root, arguments);
  Destination destination = DestinationOf(arguments, *model);
  if (!node.directory && std::filesystem::is_directory(destination.path)) {
    destination.path /= Path(arguments.path).filename();  // As cp does.
  }
  RunJob("extracting", runtime, [&](Job& job) { Extract(node, destination, job); });
  return kSuccess;
}

}  // namespace tensormount
