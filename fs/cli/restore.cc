#include "store/restore.h"

#include <fmt/core.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"

namespace tensormount {
namespace {

struct RestoreArguments {
  std::vector<std::string> paths;
  StoreArgument store;
  bool json = false;
};

Json AsJson(const store::RestoreReport& report) {
  Json json = {{"files", Json::array()}};
  for (const store::Restored& one : report.restored) {
    json["files"].push_back({{"path", one.path.native()}, {"sha256", Hex(one.sha256)}, {"bytes", one.size}});
  }
  AddOmissions(report, json);
  return json;
}

void PrintAsText(const store::RestoreReport& report, const StoreArgument& argument) {
  for (const store::Restored& one : report.restored) {
    Print(fmt::format("{:>10}  {}\n", HumanSize(one.size), Printable(ShortPath(one.path))));
  }
  for (const store::LeftAlone& one : report.left_alone) {
    Print(fmt::format("left alone  {}\n", Printable(ShortPath(one.path) + ": " + one.reason)));
  }
  if (!report.restored.empty()) {
    Print(fmt::format("{} restored and checked. The store keeps its copies until {}.\n",
                      Counted(report.restored.size(), "file"), argument.CommandText("store prune")));
  } else if (report.failures.empty()) {
    Print("Nothing there is a link into a store.\n");
  }
}

ExitStatus RunRestore(const RestoreArguments& arguments) {
  const store::Store store = arguments.store.store();
  const Session session = arguments.store.StartSession();
  store::RestoreReport report;
  session.RunJob("restoring", [&](Job& job) {
    report = store::Restore(store::TidyAndFindFiles(arguments.paths, store, session.runtime()), store,
                            session.runtime(), job);
  });
  arguments.json ? Print(Indented(AsJson(report))) : PrintAsText(report, arguments.store);
  return ReportFailures(report);
}

}  // namespace

Action DeclareRestore(CLI::App& command) {
  const auto arguments = std::make_shared<RestoreArguments>();
  AddPaths(command, arguments->paths);
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunRestore(*arguments); };
}

}  // namespace tensormount
