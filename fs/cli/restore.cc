#include "store/restore.h"

#include <fmt/core.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_item.h"
#include "cli/store_mount.h"
#include "cli/store_service.h"
#include "process/log.h"
#include "store/find_stores.h"
#include "store/folder_mount_point.h"
#include "store/move_folder.h"
#include "store/reclaim_space.h"

namespace tensormount {
namespace {

struct RestoreArguments {
  std::vector<std::string> paths;
  StoreArgument store;
  bool json = false;
};

Json AsJson(const store::RestoreReport& report) {
  Json json = {{"files", Json::array()}, {"folders", EachAs(report.folders, &Path::native)}};
  for (const store::Restored& one : report.restored) {
    json["files"].push_back({{"path", one.path.native()}, {"sha256", Hex(one.sha256)}, {"bytes", one.size}});
  }
  AddProblems(report, json);
  return json;
}

void PrintAsText(const store::RestoreReport& report, const StoreArgument& argument) {
  for (const store::Restored& one : report.restored) {
    Print(fmt::format("{:>10}  {}\n", HumanSize(one.size), Printable(ShortPath(one.path))));
  }
  for (const store::LeftAlone& one : report.left_alone) {
    Print(fmt::format("left alone  {}\n", Printable(ShortPath(one.path) + ": " + one.reason)));
  }
  if (!report.restored.empty()) Print(Counted(report.restored.size(), "file") + " restored and checked.\n");
  for (const Path& path : report.folders) Print(Printable(ShortPath(path)) + " is an ordinary folder again.\n");
  if (report.has_links)
    Print("The store keeps the packs that the symlinks pointed to, until you run " +
          argument.CommandText("store prune --drop-links") + ".\n");
  if (report.restored.empty() && report.folders.empty() && report.failures.empty()) Print("Nothing there is shrunk.\n");
}

void RestoreUnmounted(const store::FoundFolder& in, const store::Found& found, store::RestoreReport& report,
                      const Session& session) {
  const File lock = in.folder.Lock();
  session.RunJob("restoring", [&](Job& job) {
    const size_t failures = report.failures.size();
    store::PrepareFolder(in.folder, session.runtime());
    store::RestoreUnmountedFiles(in, found, report, session.runtime(), job);
    if (!in.is_whole || report.failures.size() > failures) return;
    store::MoveOutOfStore(in.folder, session.runtime());
    report.folders.push_back(in.point);
  });
}

void RestoreIn(const store::FoundFolder& in, const store::Found& found, store::RestoreReport& report,
               const Session& session) {
  const store::ShrunkFolder& folder = in.folder;
  const File packing = folder.LockForPacking(session.runtime());
  store::RecordMountPoint(folder, in.point);
  store::RequireRoomToRestore(in, found);
  const MountState state = StateOf(folder);
  if (state == MountState::kMounted && !in.is_whole) {
    return session.RunJob("restoring", [&](Job& job) { store::RestoreMountedFiles(folder, found, report, job); });
  }
  UnmountFolder(folder, state == MountState::kDead);
  const auto mount_what_is_left = [&] {
    if (state != MountState::kUnmounted && folder.IsInUse()) EnsureMounted(folder);
  };
  try {
    RestoreUnmounted(in, found, report, session);
  } catch (const std::exception&) {
    mount_what_is_left();
    throw;
  }
  mount_what_is_left();
}

void RemoveUnneededPacks(const store::Store& store, const Session& session) try {
  session.RunJob("recoding", [&](Job& job) { store::ReclaimSpaceIfNeeded(store, session.runtime(), job); });
  if (!FoldersInUse(store).empty() || store.MayHaveLinks()) return;
  store::Unregister(store);
  ServiceOf(store).Disable();
} catch (const Error& failure) {
  LogWarning("cannot remove unneeded packs now: " + Explain(failure));
}

ExitStatus RunRestore(const RestoreArguments& arguments) {
  const Session session = arguments.store.StartSession();
  const Path named_store = store::NamedStore(arguments.store.folder);
  const store::Found found = store::CleanUpAndFindFiles(arguments.paths, named_store, session.runtime());
  store::RestoreReport report{found};
  report.has_links = !found.links.empty();
  session.RunJob("restoring",
                 [&](Job& job) { store::RestoreLinks(found, named_store, report, session.runtime(), job); });
  for (const store::FoundFolder& in : found.folders) {
    report.Attempt(in.point, [&] { RestoreIn(in, found, report, session); });
    RemoveUnneededPacks(in.folder.store(), session);
  }
  if (arguments.json) {
    Print(Indented(AsJson(report)));
  } else {
    PrintAsText(report, arguments.store);
  }
  const ExitStatus status = ReportFailures(report);
  if (status == kCheckFailed) {
    LogNote(arguments.store.CommandText("store check") +
            " says how to recover a damaged file; a folder can be restored once its damaged files are recovered or "
            "deleted");
  }
  return status;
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
