#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "ops/hashes.h"
#include "ops/originals.h"
#include "tree/index.h"

namespace tensormount {
namespace {

struct LsArguments {
  SourceArgument source;
  std::string glob = "*";
  bool files = false;
  bool sha256 = false;
  bool json = false;
};

ExitStatus ListFiles(const LsArguments& arguments) {
  Session session(arguments.source, arguments.sha256 ? Purpose::kCompare : Purpose::kRead);
  session.RequireNoCollection();
  const OpenOptions& open = session.settings().open;
  const Exclusion is_unwanted = [&](const FolderEntry& entry) {
    return !entry.is_folder && !MatchesGlob(arguments.glob, entry.name);
  };
  Originals originals =
      ListOriginals(Locate(arguments.source.text, open, session.runtime()), open, is_unwanted, session.runtime());
  std::erase_if(originals.entries, [](const FolderEntry& entry) { return entry.is_folder; });
  if (originals.entries.empty() && arguments.glob != "*")
    throw Error(kUsage, arguments.source.shown(), "no file's path matches " + Quoted(arguments.glob),
                "leave out the glob to list them all");
  std::ranges::stable_sort(originals.entries, NaturalLess, &FolderEntry::name);
  if (arguments.sha256)
    session.RunJob("hashing", [&](Job& job) { HashFiles(*originals.folder, originals.entries, job); });

  Json json = {{"files", Json::array()}};
  TextTable table({{"PATH"}, {"SIZE", TextTable::Align::kRight}, {"SHA-256"}});
  for (const FolderEntry& file : originals.entries) {
    json["files"].push_back(
        {{"path", file.name}, {"bytes", file.size}, {"sha256", file.sha256 ? Json(Hex(*file.sha256)) : Json()}});
    table.Add({file.name, table.is_for_terminal() ? HumanSize(file.size) : std::to_string(file.size),
               file.sha256 ? Hex(*file.sha256) : "-"});
  }
  if (arguments.json) {
    Print(Indented(json));
  } else {
    table.Print();
  }
  return kSuccess;
}

ExitStatus ListTensors(const LsArguments& arguments) {
  const Session session(arguments.source, arguments.sha256 ? Purpose::kCompare : Purpose::kRead);
  const OpenedPtr opened = session.OpenTensors();
  const Model& model = opened->model(Need::kWhateverIsThere);
  const std::vector<uint32_t> selection = SelectTensors(model, arguments.glob);
  std::vector<Digest> hashes;
  if (arguments.sha256) session.RunJob("hashing", [&](Job& job) { hashes = HashTensors(model, selection, job); });
  if (arguments.json) {
    Print(IndexJson(model, NameTable::Of(model.tensors, &Tensor::name), selection, hashes));
    return kSuccess;
  }
  std::vector<TextTable::Column> columns = {{"NAME"}, {"TYPE"}, {"SHAPE"}, {"SIZE", TextTable::Align::kRight}};
  if (arguments.sha256) columns.push_back({"SHA-256"});
  TextTable table(columns);
  const bool is_narrow = table.is_for_terminal() && TerminalWidth(STDOUT_FILENO) < 140;
  for (size_t i = 0; i < selection.size(); ++i) {
    const Tensor& tensor = model.tensors[selection[i]];
    const uint64_t size = tensor.data->size();
    std::vector<std::string> cells = {tensor.name, std::string(tensor.dtype->name), ShapeText(tensor.shape),
                                      table.is_for_terminal() ? HumanSize(size) : std::to_string(size)};
    if (arguments.sha256) cells.push_back(Hex(hashes[i]).substr(0, is_narrow ? 16 : 64));
    table.Add(cells);
  }
  table.Print();
  return kSuccess;
}

}  // namespace

Action DeclareLs(CLI::App& command) {
  const auto arguments = std::make_shared<LsArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  AddGlob(command, arguments->glob);
  command.add_flag("--sha256", arguments->sha256, "Hash each tensor, or each file");
  command.add_flag("--files", arguments->files, "List the files of a pack or folder, with any recorded SHA-256");
  return [arguments] { return arguments->files ? ListFiles(*arguments) : ListTensors(*arguments); };
}

}  // namespace tensormount
