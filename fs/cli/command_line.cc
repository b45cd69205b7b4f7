#include "cli/command_line.h"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>

#include "base/suggestion.h"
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
    "Formats, recognised by content, plain or in gzip or zstd:\n"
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
  const char* example;  // What follows "tensormount".
  Declare* declare;
  unsigned settings = 0;  // A mask of SettingGroup: the -o options that this command's help lists.
};

constexpr unsigned kUncachedSettings = kSourceSettings | kPassSettings;
constexpr unsigned kModelSettings = kCacheSettings | kUncachedSettings;

constexpr Command kCommands[] = {
    {"mount", "Mount a model, and return once it can be read", "mount model.safetensors mnt", DeclareMount,
     kAllSettings},
    {"unmount", "Unmount, and wait for the daemon to save its cache", "unmount mnt", DeclareUnmount},
    {"info", "Summarise a model", "info model.safetensors", DeclareInfo, kModelSettings},
    {"ls", "List the tensors, or the files", "ls model.safetensors '*.weight'", DeclareLs, kModelSettings},
    {"cat", "Write one file of the mount's tree to standard output", "cat model.safetensors index.json", DeclareCat,
     kModelSettings | kTreeSettings},
    {"verify", "Read a model, and check every checksum that it has", "verify model.tmpack --against model.safetensors",
     DeclareVerify, kUncachedSettings},
    {"diff", "Compare two models, in any formats", "diff model.safetensors model.tmpack --sort error", DeclareDiff,
     kUncachedSettings},
    {"stats", "Summarise each tensor's values, and find NaNs", "stats model.safetensors --sort magnitude", DeclareStats,
     kModelSettings},
    {"show", "Print a tensor's values, or draw them", "show model.safetensors 'wte.weight[0:4,0:8]'", DeclareShow,
     kModelSettings},
    {"extract", "Copy a file or folder out of the mount's tree", "extract model.tmpack files restored", DeclareExtract,
     kModelSettings | kTreeSettings},
    {"pack", "Store a model's files compressed and checked, ready to mount",
     "pack model.safetensors new.tmpack --parity 2", DeclarePack, kSourceSettings},
    {"repair", "Repair a damaged pack from its parity and its spare copies", "repair model.tmpack", DeclareRepair,
     kSourceSettings},
    {"convert", "Write a model in another format", "convert model.safetensors model.gguf --dtype f16", DeclareConvert,
     kModelSettings},
    {"shrink", "Compress the models in a folder, which stays writable and keeps its paths", "shrink models",
     DeclareShrink},
    {"restore", "Make shrunk files, or a whole shrunk folder, plain again", "restore models", DeclareRestore},
};

constexpr Command kStoreCommands[] = {
    {"status", "Show each shrunk folder, the space that it saves, and whether it is mounted", "store status",
     DeclareStoreStatus},
    {"mount", "Mount the shrunk folders", "store mount", DeclareStoreMount},
    {"unmount", "Unmount the shrunk folders", "store unmount", DeclareStoreUnmount},
    {"move", "Rename a shrunk folder", "store move models old-models", DeclareStoreMove},
    {"check", "Check every shrunk file against its SHA-256, and repair damage from parity", "store check",
     DeclareStoreCheck},
    {"prune", "Remove the packs that are no longer needed", "store prune", DeclareStorePrune},
    {"enable", "Have systemd mount the shrunk folders whenever you log in", "store enable", DeclareStoreEnable},
    {"disable", "Stop systemd from mounting the shrunk folders", "store disable", DeclareStoreDisable},
};

constexpr Command kCacheCommands[] = {
    {"info", "Show the cache's size, and how much of SOURCE it holds", "cache info model.tmpack", DeclareCacheInfo,
     kModelSettings},
    {"clear", "Empty the cache, or remove only the blocks of SOURCE", "cache clear", DeclareCacheClear, kModelSettings},
    {"warm", "Decode all of SOURCE into the cache", "cache warm model.tmpack", DeclareCacheWarm, kModelSettings},
};

void AddCommands(CLI::App& parent, std::span<const Command> commands, Action& chosen) {
  parent.require_subcommand(1);
  for (const auto& [name, help, example, declare, settings] : commands) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([&chosen, action = declare(command)] { chosen = action; });
    command.footer(
        fmt::format("Example:\n  tensormount {}{}", example, settings != 0 ? "\n\n" + SettingsHelp(settings) : ""));
  }
}

// Looks for a subcommand or long option of `command` that resembles the mistyped `word`.
Suggestion SuggestFrom(const CLI::App& command, const std::string& word) {
  Suggestion suggestion(word.substr(0, word.find('=')));
  for (const CLI::App* subcommand : command.get_subcommands(nullptr)) suggestion.Consider(subcommand->get_name());
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) suggestion.Consider("--" + name);
  }
  return suggestion;
}

// Converts CLI11's error. If an unknown argument resembles a known command or option, the message suggests that name.
Error UsageErrorOf(const CLI::App& app, const CLI::ParseError& failure) {
  const CLI::App* command = &app;
  std::string name;
  while (!command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    name += (name.empty() ? "" : " ") + command->get_name();
  }
  const std::string see_help = fmt::format("see `tensormount {} --help`", name);
  const std::vector<std::string> unknown = app.remaining(true);
  return {kUsage, name, failure.what(),
          unknown.empty() ? see_help : SuggestFrom(*command, unknown.front()).Or(see_help)};
}

// Returns the advice to print when the first argument is neither a command nor a file.
std::string RemedyForUnknownCommand(const CLI::App& app, const std::string& word) {
  for (const Command& command : kStoreCommands) {
    if (word == command.name) return DidYouMean("store " + word);
  }
  if (word == "unpack" || word == "decompress") return DidYouMean("extract");
  return SuggestFrom(app, word).Or(
      "`tensormount --help` lists the commands, and a Hugging Face model is named ORG/NAME");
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
  AddCommands(*app.add_subcommand("store", "Manage shrunk folders, and the store that holds their data"),
              kStoreCommands, chosen);
  AddCommands(*app.add_subcommand("cache", "Inspect, empty or fill the cache of decoded blocks"), kCacheCommands,
              chosen);
  app.footer(kSourceHelp + SettingsHelp(kAllSettings) + kStatusHelp);

  if (words.empty()) {
    throw Error(kUsage, "usage", "tensormount SOURCE MOUNTPOINT", "`tensormount --help` lists the other commands");
  }
  if (words.front() == "help" && !std::filesystem::exists("help")) {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!IsCommand(app, words.front())) {
    if (words.front().find_first_of("/.-") == std::string::npos && !std::filesystem::exists(words.front())) {
      throw Error(kUsage, words.front(), "this is neither a command nor a file",
                  RemedyForUnknownCommand(app, words.front()));
    }
    words.insert(words.begin(), "mount");
  }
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
    throw UsageErrorOf(app, failure);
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
