#include "cli/command_line.h"

#include <filesystem>
#include <sstream>

#include "cli/command.h"
#include "cli/print.h"

namespace tensormount {
namespace {

constexpr const char* kAbout = "Mounts a model as a read-only folder with one file per tensor.\n";
constexpr const char* kSourceHelp =
    "`tensormount SOURCE MOUNTPOINT` is short for `mount`.\n\n"
    "SOURCE is a model file, any shard or index of a set, a folder that holds one model, a pack, or PACK/SUBPATH.\n"
    "It may be an http(s)://, s3://BUCKET/KEY or hf://ORG/REPO[@REVISION][/FILE] URL, or ollama://NAME.\n"
    "ORG/NAME[@REVISION], if it is no path, is that model in the local Hugging Face cache.\n"
    "Formats, told by content, plain or in gzip or zstd:\n"
    "  safetensors, GGUF, PyTorch, ONNX, NumPy, Marian, CTranslate2, SameDiff, ModelContainer, SBGLI1,\n"
    "  TensorFlow, Keras, TFLite, Flax, pickles of arrays; a zip or tar of any of them\n"
    "Distributed checkpoints, from their folders:\n"
    "  PyTorch DCP, an FSDP file for each rank, DeepSpeed ZeRO, Orbax\n\n";
constexpr const char* kStatusHelp =
    "\nExit status: 0 success, 1 a check failed or the models differ, 2 wrong usage, 3 the source or the system "
    "failed.";

struct Command {
  const char* name;
  const char* help;
  Declare* declare;
};

constexpr Command kCommands[] = {
    {"mount", "Mount a model, and return once it can be read", DeclareMount},
    {"unmount", "Unmount, and wait for the daemon to save its cache", DeclareUnmount},
    {"info", "Summarise a model", DeclareInfo},
    {"ls", "List the tensors, or the files", DeclareLs},
    {"cat", "Write one file of the tree to standard output", DeclareCat},
    {"verify", "Run every check that the format has", DeclareVerify},
    {"diff", "Compare two models, in any formats", DeclareDiff},
    {"stats", "Summarise each tensor's values, and find NaNs", DeclareStats},
    {"show", "Print a tensor's values, or draw them", DeclareShow},
    {"extract", "Copy a file or folder of the tree out", DeclareExtract},
    {"pack", "Store a model's files compressed and checked, ready to mount", DeclarePack},
    {"repair", "Mend a damaged pack from its parity and its spare copies", DeclareRepair},
    {"convert", "Write a model in another format", DeclareConvert},
    {"shrink", "Make a folder of models small, and keep it so; it stays an ordinary, writable folder", DeclareShrink},
    {"restore", "Make shrunk files, or a whole shrunk folder, plain again", DeclareRestore},
};

constexpr Command kStoreCommands[] = {
    {"status", "Show each shrunk folder, what it saves, and whether it is mounted", DeclareStoreStatus},
    {"mount", "Mount the shrunk folders", DeclareStoreMount},
    {"unmount", "Unmount them", DeclareStoreUnmount},
    {"move", "Rename a shrunk folder", DeclareStoreMove},
    {"check", "Read every file against its SHA-256, and mend what parity can", DeclareStoreCheck},
    {"prune", "Remove the packs that are no longer needed", DeclareStorePrune},
    {"enable", "Have systemd mount them whenever you log in", DeclareStoreEnable},
    {"disable", "Stop that", DeclareStoreDisable},
};

constexpr Command kCacheCommands[] = {
    {"info", "Show its size, and how much of SOURCE it holds", DeclareCacheInfo},
    {"clear", "Empty it, or remove only the blocks of SOURCE", DeclareCacheClear},
    {"warm", "Fill it with SOURCE", DeclareCacheWarm},
};

void AddCommands(CLI::App& parent, std::span<const Command> commands, Action& chosen) {
  parent.require_subcommand(1);
  for (const auto& [name, help, declare] : commands) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([&chosen, action = declare(command)] { chosen = action; });
  }
}

bool IsCommand(const CLI::App& app, const std::string& word) {
  return word == "-h" || word == "--help" || word == "--version" ||
         !app.get_subcommands([&](const CLI::App* command) { return command->check_name(word); }).empty();
}

}  // namespace

ExitStatus StatusOf(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr) return kFailure;
  if (error->Is(kCorrupt)) return kCheckFailed;
  return error->Is(kUsage) ? kWrongUsage : kFailure;
}

Action ParseCommandLine(std::vector<std::string> words) {
  Action chosen;
  CLI::App app(kAbout, "tensormount");
  app.set_version_flag("--version", "tensormount " TENSORMOUNT_VERSION);
  AddCommands(app, kCommands, chosen);
  AddCommands(*app.add_subcommand("store", "Look after the folders that `shrink` has taken in"), kStoreCommands,
              chosen);
  AddCommands(*app.add_subcommand("cache", "Look at, empty or fill the block cache"), kCacheCommands, chosen);
  app.footer(kSourceHelp + SettingsHelp() + kStatusHelp);

  if (words.empty()) {
    throw Error(kUsage, "usage", "tensormount SOURCE MOUNTPOINT", "`tensormount --help` lists the other commands");
  }
  if (!IsCommand(app, words.front())) {
    if (words.front().find_first_of("/.-") == std::string::npos && !std::filesystem::exists(words.front())) {
      throw Error(kUsage, words.front(), "this is neither a command nor a file",
                  "`tensormount --help` lists the commands");
    }
    words.insert(words.begin(), "mount");
  }
  const std::string command = words.front();
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return [text = text.str()] {
      Print(text);
      return kSuccess;
    };
  } catch (const CLI::ParseError& failure) {
    throw Error(kUsage, command, failure.what(), "see `tensormount " + command + " --help`");
  }
  return chosen;
}

Action ParseMountHelperLine(std::vector<std::string> words) {
  CLI::App app;
  Action action = DeclareMountHelper(app);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& failure) {
    throw Error(kUsage, "mount.tensormount", failure.what(),
                "use `mount -t tensormount SOURCE MOUNTPOINT [-o OPTIONS]`");
  }
  return action;
}

}  // namespace tensormount
