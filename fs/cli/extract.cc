#include "ops/extract.h"

#include "base/log.h"
#include "cli/common.h"
#include "tree/tree.h"

namespace tensormount {

ExitStatus RunExtract(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  Settings settings = arguments.settings;
  settings.open.salvage = arguments.keep_going;
  const auto model = OpenSource(arguments.source, settings, runtime);
  WarnOfSkipped(*model);
  const DirectoryPtr root = MakeTree(model, arguments.settings.views, runtime);
  // "All of it" means each tensor once, not once more for every view.
  const Node node = Resolve(root, arguments.path).value_or(Node()).directory == root
                        ? Node{.directory = MakeTree(model, {}, runtime)}
                        : FindInTree(root, arguments);
  Destination destination = DestinationOf(arguments, *model);
  if (!node.directory && std::filesystem::is_directory(destination.path)) {
    destination.path /= Path(arguments.path).filename();  // As cp does.
  }
  std::vector<std::string> losses;
  RunJob("extracting", runtime, [&](Job& job) { losses = Extract(node, destination, arguments.keep_going, job); });
  for (const std::string& loss : losses) LogError(loss);
  return losses.empty() ? kSuccess : kCheckFailed;
}

}  // namespace tensormount
