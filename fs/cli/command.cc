#include "cli/command.h"

namespace tensormount {

void AddSource(CLI::App& command, SourceArgument& source, bool required) {
  command.add_option("SOURCE", source.text, "A model file, folder, pack, URL or ORG/NAME")->required(required);
  AddOptionList(command, "-o", source.option_lists, "Options, listed below");
}

void AddOptionList(CLI::App& command, const std::string& name, std::vector<std::string>& lists, const char* help) {
  command.add_option(name, lists, help)->type_name("OPTIONS")->allow_extra_args(false);
}

void AddDestination(CLI::App& command, DestinationArgument& destination) {
  command.add_option("DEST", destination.path, "What to create")->required()->check(NotEmpty());
  command.add_flag("--force", destination.force, "Replace files that exist");
}

void AddJson(CLI::App& command, bool& json) { command.add_flag("--json", json, "Report as JSON"); }

void AddGlob(CLI::App& command, std::string& glob) {
  command.add_option("GLOB", glob, "Only tensors whose names match");
}

CLI::Option* AddExclude(CLI::App& command, std::vector<std::string>& globs) {
  return command.add_option("--exclude", globs, "Leave out files and folders that match (repeatable)")
      ->type_name("GLOB")
      ->allow_extra_args(false);
}

void AddParity(CLI::App& command, std::optional<uint32_t>& percent, const char* help) {
  command.add_option("--parity", percent, help)
      ->type_name("PERCENT")
      ->transform([](std::string text) { return text.ends_with('%') ? text.erase(text.size() - 1) : text; })
      ->check(CLI::Range(0, 100));
}

void AddSize(CLI::App& command, const std::string& name, std::optional<uint64_t>& size, const char* help) {
  command
      .add_option_function<std::string>(
          name, [&size, name](const std::string& text) { size = ParseSize(name, text); }, help)
      ->type_name("SIZE");
}

CLI::Validator NotEmpty() {
  return {[](const std::string& text) { return text.empty() ? "it is empty" : ""; }, ""};
}

}  // namespace tensormount
