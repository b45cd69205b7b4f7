#include "ops/extract.h"

#include "base/log.h"
#include "cli/common.h"

namespace tensormount {

ExitStatus RunExtract(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  Settings settings = arguments.settings;
  settings.open.salvage = arguments.keep_going;
  // "All of it" means each tensor once, not once more for every view.
  if (Path(arguments.path).lexically_normal().relative_path().string().find_first_not_of("./") == std::string::npos) {
    settings.views.clear();
  }
  const OpenedTree tree = OpenTree(arguments.source, settings, runtime);
  if (tree.model) WarnOfSkipped(*tree.model);
  const Node node = FindInTree(tree.root, arguments);
  Destination destination =
      tree.model ? DestinationOf(arguments, *tree.model) : Destination{arguments.destination, arguments.force};
  if (!node.directory && std::filesystem::is_directory(destination.path)) {
    destination.path /= Path(arguments.path).filename();  // As cp does.
  }
  std::vector<std::string> losses;
  RunJob("extracting", runtime, [&](Job& job) { losses = Extract(node, destination, arguments.keep_going, job); });
  for (const std::string& loss : losses) LogError(loss);
  return losses.empty() ? kSuccess : kCheckFailed;
}

}  // namespace tensormount
