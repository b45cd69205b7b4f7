#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

// Declares the commands, and the arguments that several of them share.

#include "cli/command_line.h"
#include "cli/session.h"

// Each command has its own file, with a function of this type. The function declares the command's arguments, and
// returns the action to run once they have been parsed.
namespace tensormount {

using Declare = Action(CLI::App&);
Declare DeclareMount, DeclareMountHelper, DeclareUnmount, DeclareInfo, DeclareLs, DeclareCat, DeclareVerify,
    DeclareDiff, DeclareStats, DeclareShow, DeclareExtract, DeclarePack, DeclareRepair, DeclareConvert,
    DeclareCacheInfo, DeclareCacheClear, DeclareCacheWarm, DeclareShrink, DeclareRestore, DeclareStoreStatus,
    DeclareStoreMount, DeclareStoreUnmount, DeclareStoreCheck, DeclareStorePrune, DeclareStoreEnable,
    DeclareStoreDisable, DeclareStoreMove;

struct DestinationArgument {
  std::string path;
  bool force = false;
};

void AddSource(CLI::App& command, SourceArgument& source, bool required = true);
void AddOptionList(CLI::App& command, const std::string& name, std::vector<std::string>& lists, const char* help);
void AddDestination(CLI::App& command, DestinationArgument& destination);
void AddJson(CLI::App& command, bool& json);
void AddGlob(CLI::App& command, std::string& glob);
CLI::Option* AddExclude(CLI::App& command, std::vector<std::string>& globs);
void AddParity(CLI::App& command, std::optional<uint32_t>& percent, const char* help);
void AddSize(CLI::App& command, const std::string& name, std::optional<uint64_t>& size, const char* help);
CLI::Validator NotEmpty();

template <typename T>
CLI::Option* AddChoice(CLI::App& command, const char* name, T& chosen, const std::map<std::string, T>& choices,
                       const char* help) {
  return command
      .add_option_function<std::string>(
          name, [&chosen, choices](const std::string& text) { chosen = choices.at(text); }, help)
      ->check(CLI::IsMember(choices));
}

}  // namespace tensormount
