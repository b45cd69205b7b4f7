#include "ops/extract.h"

#include "base/json.h"
#include "cli/command.h"
#include "cli/print.h"
#include "ops/verify_opened.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct ExtractArguments {
  SourceArgument source;
  std::string path;
  DestinationArgument destination;
  bool keep_going = false;
  bool json = false;
};

ExitStatus RunExtract(const ExtractArguments& arguments) {
  Session session(arguments.source, Purpose::kCopy);
  session.settings().open.salvage = arguments.keep_going;
  // When extracting the whole tree, leave out the views, which show the same tensors in other formats. Each tensor is
  // then copied only once.
  if (Path(arguments.path).lexically_normal().relative_path().string().find_first_not_of("./") == std::string::npos) {
    session.settings().views.clear();
    session.settings().open.shows_folder = false;
  }
  const OpenedTree tree = session.OpenTree();
  const Node node = session.FindInTree(tree, arguments.path);

  Destination destination{arguments.destination.path, arguments.destination.force};
  if (tree.opened) destination.attributes = tree.opened->provenance().attributes;
  if (!node.directory && std::filesystem::is_directory(destination.path)) {
    destination.path /= Path(arguments.path).filename();  // As cp does.
  }
  std::vector<std::string> losses;
  session.RunJob("extracting", [&](Job& job) {
    if (tree.opened && CopiesModel(node, arguments.path, *tree.opened))
      RequirePublishedHashes(*tree.opened, session.runtime(), job);
    losses = Extract(node, arguments.source.shown(), destination, arguments.keep_going, session.runtime(), job);
  });
  if (tree.opened) WarnOfSkipped(*tree.opened);
  if (tree.opened && tree.opened->provenance().is_unlisted)
    LogWarning(arguments.source.shown() + ": the folder cannot be listed, so files/ has only those that hold tensors");
  for (const std::string& loss : losses) LogError(loss);
  if (arguments.json) Print(Indented({{"destination", destination.path.native()}, {"losses", losses}}));
  return losses.empty() ? kSuccess : kCheckFailed;
}

}  // namespace

Action DeclareExtract(CLI::App& command) {
  const auto arguments = std::make_shared<ExtractArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  command.add_option("PATH", arguments->path, "Such as tensors, or . for all")->required();
  AddDestination(command, arguments->destination);
  command.add_flag("--keep-going", arguments->keep_going,
                   "Continue after damage. A damaged file is saved as NAME.damaged, with zeros for the lost bytes");
  return [arguments] { return RunExtract(*arguments); };
}

}  // namespace tensormount
