#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include "cli/print.h"

namespace tensormount {
namespace {

constexpr const char* kAbout = "Mounts a model as a read-only folder with one file per tensor.\n";
constexpr const char* kSourceHelp =
    "`tensormount SOURCE MOUNTPOINT` is short for `mount`.\n\n"
    "SOURCE is a model file, any shard or index of a set, a folder that holds one model, or a pack.\n"
    "It may be an http(s)://, s3://BUCKET/KEY or hf://ORG/REPO[@REVISION][/FILE] URL.\n"
    "Formats, told by content, plain or in gzip or zstd:\n"
    "  safetensors, GGUF, PyTorch, ONNX, NumPy, Marian, SameDiff, ModelContainer, SBGLI1\n\n";
constexpr const char* kStatusHelp =
    "\nExit status: 0 success, 1 a check failed or the models differ, 2 wrong usage, 3 the source or the system "
    "failed.";

// Every command, with what it takes.
class Grammar {
 public:
  Grammar() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "tensormount " TENSORMOUNT_VERSION);
    DeclareMounting();
    DeclareReading();
    DeclareValues();
    DeclareWriting();
    DeclareCache();
    app_.footer(kSourceHelp + SettingsHelp() + kStatusHelp);
  }

  Command Parse(std::vector<std::string> words) {
    if (words.empty()) {
      throw UsageError("usage", "tensormount SOURCE MOUNTPOINT", "`tensormount --help` lists the other commands");
    }
    if (!IsCommand(words.front())) {
      if (words.front().find_first_of("/.-") == std::string::npos && !std::filesystem::exists(words.front())) {
        throw UsageError(words.front(), "this is neither a command nor a file",
                         "`tensormount --help` lists the commands");
      }
      words.insert(words.begin(), "mount");
    }
    const std::string command = words.front();
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::Success& request) {
      std::ostringstream text;
      app_.exit(request, text);
      return [text = text.str()] {
        Print(text);
        return kSuccess;
      };
    } catch (const CLI::ParseError& failure) {
      throw UsageError(command, failure.what(), "see `tensormount " + command + " --help`");
    }
    arguments_.settings = ParseSettings(settings_, arguments_.source);
    arguments_.settings.mount.foreground = foreground_;
    return [run = run_, arguments = arguments_] { return run(arguments); };
  }

 private:
  using Run = ExitStatus (*)(const Arguments&);

  bool IsCommand(const std::string& word) const {
    return word == "-h" || word == "--help" || word == "--version" ||
           !app_.get_subcommands([&](const CLI::App* command) { return command->check_name(word); }).empty();
  }

  CLI::App& Add(CLI::App& parent, const char* name, const char* help, Run run) {
    return *parent.add_subcommand(name, help)->callback([this, run] { run_ = run; });
  }

  CLI::App& AddWithSource(CLI::App& parent, const char* name, const char* help, Run run, bool required = true) {
    CLI::App& command = Add(parent, name, help, run);
    command.add_option("SOURCE", arguments_.source, "A model file, shard, index or folder")->required(required);
    command.add_option("-o", settings_, "Options, listed below")->type_name("OPTIONS")->allow_extra_args(false);
    command.footer(SettingsHelp());
    return command;
  }

  CLI::App& Reports(CLI::App& command) {
    command.add_flag("--json", arguments_.json, "Report as JSON");
    return command;
  }

  CLI::App& Selects(CLI::App& command) {
    command.add_option("GLOB", arguments_.glob, "Only tensors whose names match");
    return command;
  }

  void Writes(CLI::App& command) {
    command.add_option("DEST", arguments_.destination, "What to create")->required()->check(kNotEmpty);
    command.add_flag("--force", arguments_.force, "Replace files that exist");
  }

  CLI::Option* Excludes(CLI::App& command) {
    return command
        .add_option("--exclude", arguments_.pack.excluded, "Leave out files and folders that match (repeatable)")
        ->type_name("GLOB")
        ->allow_extra_args(false);
  }

  static void AddSize(CLI::App& command, const std::string& name, std::optional<uint64_t>& size, const char* help) {
    command
        .add_option_function<std::string>(
            name, [&size, name](const std::string& text) { size = ParseSize(name, text); }, help)
        ->type_name("SIZE");
  }

  template <typename T>
  static CLI::Option* AddChoice(CLI::App& command, const char* name, T& chosen, const std::map<std::string, T>& choices,
                                const char* help) {
    return command
        .add_option_function<std::string>(
            name, [&chosen, choices](const std::string& text) { chosen = choices.at(text); }, help)
        ->check(CLI::IsMember(choices));
  }

  void DeclareMounting() {
    CLI::App& mount = AddWithSource(app_, "mount", "Mount a model, and return once it can be read", RunMount);
    mount.add_option("MOUNTPOINT", arguments_.destination, "A new or empty folder")->required()->check(kNotEmpty);
    mount.add_flag("-f,--foreground", foreground_, "Stay in the foreground, and log to standard error");

    CLI::App& unmount = Add(app_, "unmount", "Unmount, and wait for the daemon to save its cache", RunUnmount);
    unmount.alias("umount")->add_option("MOUNTPOINT", arguments_.destination)->required()->check(kNotEmpty);
    unmount.add_flag("--lazy", arguments_.lazy, "Detach it even if it is busy");
  }

  void DeclareReading() {
    Reports(AddWithSource(app_, "info", "Summarise a model", RunInfo));
    CLI::App& ls = Selects(Reports(AddWithSource(app_, "ls", "List the tensors", RunLs)));
    ls.add_flag("--sha256", arguments_.sha256, "Hash each tensor");
    AddWithSource(app_, "cat", "Write one file of the tree to standard output", RunCat)
        .add_option("PATH", arguments_.path, "Such as tensors/NAME or index.json")
        ->required();
    CLI::App& verify = Reports(AddWithSource(app_, "verify", "Run every check that the format has", RunVerify));
    verify.add_option("--against", arguments_.against, "Also compare a pack with what it was made from")
        ->type_name("FOLDER")
        ->check(kNotEmpty);
    Excludes(verify)->needs("--against");
  }

  void DeclareValues() {
    CLI::App& diff = Reports(AddWithSource(app_, "diff", "Compare two models, in any formats", RunDiff));
    diff.add_option("OTHER", arguments_.other, "The model to compare it with")->required();
    Selects(diff);
    diff.add_option("--atol", arguments_.diff.atol, "Values this close are equal")->check(CLI::NonNegativeNumber);
    diff.add_option("--rtol", arguments_.diff.rtol, "And this share of the first model's value more")
        ->check(CLI::NonNegativeNumber);
    AddChoice(diff, "--sort", arguments_.diff.sort_by_error, {{"name", false}, {"error", true}},
              "The order of the tensors");
    diff.add_flag("--ignore-metadata", arguments_.diff.ignore_metadata, "Compare only tensors");
    diff.add_flag("--ignore-dtype", arguments_.diff.ignore_dtype,
                  "Compare only the values of tensors whose types differ");

    CLI::App& stats =
        Selects(Reports(AddWithSource(app_, "stats", "Summarise each tensor's values, and find NaNs", RunStats)));
    stats.add_flag("--nonfinite", arguments_.only_nonfinite, "List only tensors with a NaN or an infinity");
    stats.add_flag("--check", arguments_.check, "Exit with 1 if there is a NaN");
  }

  void DeclareWriting() {
    CLI::App& extract = AddWithSource(app_, "extract", "Copy a file or folder of the tree out", RunExtract);
    extract.add_option("PATH", arguments_.path, "Such as tensors, or . for all")->required();
    Writes(extract);
    extract.add_flag("--keep-going", arguments_.keep_going,
                     "Save damaged files too, as NAME.damaged with zeros for what is lost");

    CLI::App& pack =
        Reports(AddWithSource(app_, "pack", "Store a model's files compressed and checked, ready to mount", RunPack));
    Writes(pack);
    AddSize(pack, "--shard-size", arguments_.pack.shard_size, "Split it into files of at most this size");
    Excludes(pack);

    CLI::App& convert = Reports(AddWithSource(app_, "convert", "Write a model in another format", RunConvert));
    Writes(convert);
    std::map<std::string, const Writer*> writers;
    for (const Writer* writer : kWriters) writers.emplace(writer->name, writer);
    AddChoice(convert, "--to", arguments_.convert.writer, writers, "The format")->required();
    AddSize(convert, "--shard-size", arguments_.convert.shard_size, "Write a folder of shards of about this size");
    AddChoice(convert, "--dtype", arguments_.convert.dtype,
              {{"f32", &dtypes::kF32}, {"f16", &dtypes::kF16}, {"bf16", &dtypes::kBF16}},
              "Round or dequantise the weights to this type");
    AddChoice(convert, "--compression", arguments_.convert.compression,
              {{"none", Compression::kNone}, {"deflate", Compression::kDeflate}, {"zstd", Compression::kZstd}},
              "Of a ModelContainer's sections, or around any other single file");
  }

  void DeclareCache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look at, empty or fill the block cache")->require_subcommand(1);
    Reports(AddWithSource(cache, "info", "Show its size, and how much of SOURCE it holds", RunCacheInfo, false));
    Reports(AddWithSource(cache, "clear", "Empty it, or remove only the blocks of SOURCE", RunCacheClear, false));
    Reports(AddWithSource(cache, "warm", "Fill it with SOURCE", RunCacheWarm));
  }

  const CLI::Validator kNotEmpty{[](const std::string& text) { return text.empty() ? "it is empty" : ""; }, ""};
  CLI::App app_{kAbout, "tensormount"};
  Arguments arguments_;
  std::vector<std::string> settings_;
  bool foreground_ = false;
  Run run_ = nullptr;
};

}  // namespace

Command ParseCommandLine(std::vector<std::string> words) { return Grammar().Parse(std::move(words)); }

Command ParseMountHelperLine(std::vector<std::string> words) {
  Arguments arguments;
  std::vector<std::string> settings;
  CLI::App app;
  app.set_help_flag();
  app.add_option("SOURCE", arguments.source)->required();
  app.add_option("MOUNTPOINT", arguments.destination)->required();
  app.add_option("-o", settings)->allow_extra_args(false);
  app.add_option("-t");
  app.add_flag("-n,-v");
  const CLI::Option* sloppy = app.add_flag("-s");
  const CLI::Option* fake = app.add_flag("-f");
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& failure) {
    throw UsageError("mount.tensormount", failure.what(), "use `mount -t tensormount SOURCE MOUNTPOINT [-o OPTIONS]`");
  }
  arguments.settings = ParseSettings(settings, arguments.source, sloppy->count() > 0);
  return [arguments, pretend = fake->count() > 0] { return pretend ? kSuccess : RunMountHelper(arguments); };
}

}  // namespace tensormount
