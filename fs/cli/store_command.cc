#include "cli/store_command.h"

#include <fmt/core.h>

#include "base/environment.h"
#include "base/text.h"
#include "process/log.h"
#include "store/find_stores.h"

namespace tensormount {
namespace {

std::pair<std::string, ExitStatus> OutcomeOf(const store::Failure& failure) try {
  std::rethrow_exception(failure.cause);
} catch (const std::exception& cause) {
  const std::string text = Explain(cause);
  const std::string file = Printable(failure.path.native()) + ": ";
  return {text.starts_with(file) ? text : file + text, StatusOf(cause)};
}

}  // namespace

Settings StoreArgument::settings() const {
  Settings parsed = ParseSettings(option_lists, "");
  if (parsed.open.pin) throw Error(kUsage, "-o pin", "it is for one pack, and a store has many", "leave it out");
  return parsed;
}

std::vector<store::Store> StoreArgument::stores() const { return store::AllStores(folder); }

Session StoreArgument::StartSession() const {
  RuntimeOptions options = RuntimeFor(Purpose::kCheck, settings());
  options.warns_of_healing = true;
  return {"", settings(), options};
}

std::string StoreArgument::CommandText(const std::string& words) const {
  return Printable(fmt::format("`tensormount {}{}`", words, folder.empty() ? "" : " --store " + folder));
}

void AddStore(CLI::App& command, StoreArgument& store) {
  command.add_option("--store", store.folder, "Where the store is (default: on the folder's own disk)")
      ->type_name("DIR")
      ->check(NotEmpty());
  AddOptionList(command, "-o", store.option_lists, "Options for the folders' mounts, such as allow_other or threads=N");
}

void AddPaths(CLI::App& command, std::vector<std::string>& paths) {
  command.add_option("PATH", paths, "Files, or folders at any depth")->required()->check(NotEmpty());
}

Action DeclareWithStore(CLI::App& command, std::function<ExitStatus(const StoreArgument&)> run) {
  const auto argument = std::make_shared<StoreArgument>();
  AddStore(command, *argument);
  return [argument, run = std::move(run)] { return run(*argument); };
}

ExitStatus ForEachStore(const StoreArgument& argument, const std::function<ExitStatus(const store::Store&)>& work) {
  argument.settings();  // Reject invalid -o options, even if this command would not use them.
  ExitStatus worst = kSuccess;
  for (const store::Store& store : argument.stores()) {
    try {
      worst = std::max(worst, work(store));
    } catch (const Error& failure) {
      LogFailure(failure);
      worst = std::max(worst, StatusOf(failure));
    }
  }
  return worst;
}

std::vector<store::ShrunkFolder> FoldersInUse(const store::Store& store) {
  std::vector<store::ShrunkFolder> folders = store::ShrunkFolder::AllIn(store);
  std::erase_if(folders, [](const store::ShrunkFolder& folder) { return !folder.IsInUse(); });
  return folders;
}

std::string MessageOf(const store::Failure& failure) { return OutcomeOf(failure).first; }

std::string ShortPath(const Path& path) {
  std::error_code gone;
  const Path here = std::filesystem::current_path(gone);
  const Path home = FromEnvironment({"HOME"});
  if (here.has_relative_path() && IsWithin(path, here)) return path.lexically_relative(here);
  return home.has_relative_path() && IsWithin(path, home) ? "~" / path.lexically_relative(home) : path;
}

ExitStatus ReportFailures(const store::Problems& problems) {
  ExitStatus worst = kSuccess;
  for (const store::Failure& failure : problems.failures) {
    const auto [message, status] = OutcomeOf(failure);
    LogError(message);
    worst = std::max(worst, status);
  }
  return worst;
}

void AddProblems(const store::Problems& problems, Json& json) {
  json["failures"] = Json::array();
  json["left_alone"] = Json::array();
  for (const store::LeftAlone& one : problems.left_alone) {
    json["left_alone"].push_back({{"path", one.path.native()}, {"disk_bytes", one.bytes}, {"reason", one.reason}});
  }
  for (const store::Failure& one : problems.failures) {
    json["failures"].push_back({{"path", one.path.native()}, {"message", MessageOf(one)}});
  }
}

}  // namespace tensormount
