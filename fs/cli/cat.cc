#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "ops/extract.h"
#include "ops/verify_opened.h"

namespace tensormount {
namespace {

struct CatArguments {
  SourceArgument source;
  std::string path;
};

ExitStatus RunCat(const CatArguments& arguments) {
  const Session session(arguments.source, Purpose::kRead);
  const OpenedTree tree = session.OpenTree();
  const Node node = session.FindInTree(tree, arguments.path);
  if (node.directory) {
    throw Error(kUsage, arguments.source.shown(), Quoted(arguments.path) + " is a folder",
                "name a file in it, or use `extract`");
  }
  Job job{.threads = session.runtime().threads};
  if (tree.opened && CopiesModel(node, arguments.path, *tree.opened))
    RequirePublishedHashes(*tree.opened, session.runtime(), job);
  StreamWhole(*node.data, node.original != nullptr ? *node.original : FolderEntry(), session.runtime(), job,
              [](ByteSpan bytes) { Print(AsText(bytes)); });
  return kSuccess;
}

}  // namespace

Action DeclareCat(CLI::App& command) {
  const auto arguments = std::make_shared<CatArguments>();
  AddSource(command, arguments->source);
  command.add_option("PATH", arguments->path, "Such as tensors/NAME or index.json")->required();
  return [arguments] { return RunCat(*arguments); };
}

}  // namespace tensormount
