#include <fmt/core.h>

#include <sstream>

#include "base/text.h"
#include "cli/print.h"
#include "cli/shrink_folders.h"
#include "cli/store_mount.h"
#include "cli/store_service.h"
#include "daemon/session.h"
#include "output/disk.h"
#include "process/log.h"
#include "store/background.h"
#include "store/choose_folders.h"
#include "store/eligibility.h"
#include "store/find_stores.h"
#include "store/folder_request.h"
#include "store/reclaim_space.h"

namespace tensormount {
namespace {

class ShrinkCommand {
 public:
  explicit ShrinkCommand(const ShrinkArguments& arguments) : arguments_(arguments), session_(arguments) {
    outcome_.is_estimate = arguments.dry_run;
  }

  ExitStatus Run() && {
    // Check the paths first, so that a wrong path changes nothing.
    store::RequireValidPaths(arguments_.paths, session_.named_store(), session_.runtime());
    if (!arguments_.dry_run) RequireFuse();
    for (const std::string& path : arguments_.paths)
      folders_.ChooseFolders(store::ResolveUserPath(path, session_.named_store()));
    folders_.MoveChosenIntoStores();
    store::Found found = session_.Find(arguments_.paths);
    // Lock out each folder's background shrinking process before sampling the files. Neither process shrinks a file
    // that is open elsewhere, so without the lock each could make the other skip files.
    std::vector<File> locks;
    bool has_changed = !found.links.empty();
    std::ranges::sort(found.folders, {}, &store::FoundFolder::folder);
    for (const store::FoundFolder& in : found.folders) {
      if (arguments_.dry_run) break;
      locks.push_back(in.folder.LockForPacking(session_.runtime()));
      has_changed |= StateOf(in.folder) != MountState::kMounted;
      if (!folders_.MountWithLinksAsFiles(in, found)) return kFailure;
    }
    if (has_changed || !std::ranges::all_of(found.files, store::IsUnchangedSinceFound))
      found = session_.Find(arguments_.paths);
    store::SkipFoldersUsedAsCwd(found);
    ShrinkByStore(found);
    return Report();
  }

 private:
  // Returns the store of the folder that contains `path`. In a dry run the folder may not be in a store yet. The result
  // is then the store that a real run would use.
  std::optional<store::Store> StoreOf(const Path& path, const store::Found& found) const {
    if (const store::FoundFolder* in = found.FolderContaining(path)) return in->folder.store();
    return arguments_.dry_run ? folders_.ChosenStoreOf(path) : std::nullopt;
  }

  std::string WhyInNoFolder(const Path& path, const store::Store& store) const {
    if (folders_.ChosenStoreOf(path)) return "its folder could not be moved into the store";
    return "its folder " + store::ReasonNotToMount(path.parent_path(), store).value_or("is not shrunk") +
           "; move it into a folder of its own";
  }

  // Groups the files by store and shrinks each group. A file can be shrunk only if its folder has been moved into a
  // store. Any other model file is reported as "left alone".
  void ShrinkByStore(store::Found found) {
    outcome_.Append(found);
    static_cast<store::Problems&>(found) = {};
    std::map<Path, std::vector<store::FoundFile>> by_store;
    for (const store::FoundFolder& in : found.folders) by_store.try_emplace(in.folder.store().folder());
    for (const auto& [path, store] : folders_.chosen()) by_store.try_emplace(store.folder());
    const store::Store fallback_store =
        by_store.empty() ? store::StoreFor(store::ResolveUserPath(arguments_.paths.front(), session_.named_store()),
                                           session_.named_store())
                         : store::Store(by_store.begin()->first);
    store::Found outside;
    for (const store::FoundFile& file : std::exchange(found.files, {})) {
      const std::optional<store::Store> store = StoreOf(file.path(), found);
      if (store) {
        by_store[store->folder()].push_back(file);
      } else {
        outside.files.push_back(file);
      }
    }
    const store::Survey outside_survey = session_.Sample(outside, fallback_store);
    outcome_.Append(outside_survey.found);
    for (const store::Task& task : outside_survey.tasks)
      outcome_.left_alone.push_back(store::LeftAlone::Of(task.file, WhyInNoFolder(task.file.path(), fallback_store)));
    for (const store::FoundLink& link : found.links) {
      if (StoreOf(link.path, found)) continue;
      outcome_.left_alone.push_back({link.shown, 0,
                                     fallback_store.HasPack(link.link.sha256)
                                         ? WhyInNoFolder(link.path, fallback_store)
                                         : "it is in another store, " + link.link.store.native()});
    }
    outcome_.found = found;
    for (auto& [folder, files] : by_store) {
      found.files = std::move(files);
      outcome_.stores.emplace_back(folder);
      ShrinkInto(outcome_.stores.back(), found);
    }
    if (outcome_.stores.empty()) outcome_.stores.push_back(fallback_store);
  }

  void ShrinkInto(const store::Store& store, const store::Found& found) {
    if (!arguments_.dry_run) ReclaimSpace(store, found);  // Do this first, to make room.
    const store::Survey survey = session_.Sample(found, store);
    const uint64_t room = survey.RoomNeeded(store);
    outcome_.room_needed = std::max(outcome_.room_needed, room);
    if (!survey.tasks.empty()) {
      LogNote(fmt::format("shrinking {} needs {} of temporary space in {}, which has {} free",
                          Counted(survey.tasks.size(), "file"), HumanSize(room), ShortPath(store.folder()),
                          HumanSize(disk::FreeBytes(store.folder()))));
    }
    store::ShrinkReport report = store::EstimateReport(survey);
    if (!arguments_.dry_run && !survey.tasks.empty()) {
      Workload workload{.passes = store::kShrinkPasses};
      for (const store::Task& task : survey.tasks) workload.bytes += task.file.status.st_size;
      session_.RunJob(
          "shrinking", [&](Job& job) { report = store::Shrink(survey, store, session_.runtime(), job); }, workload);
      // A file can fail to shrink after its pack has been written. Remove such unused packs.
      if (report.shrunk.size() < survey.tasks.size() || !store.ListForRecoding().empty()) ReclaimSpace(store, found);
    }
    outcome_.Append(report);
    std::ranges::move(report.shrunk, std::back_inserter(outcome_.shrunk));
  }

  // Frees unused space in the store. A failure here is only a warning, because damage to an old pack should not stop
  // `shrink` from compressing new files.
  void ReclaimSpace(const store::Store& store, const store::Found& found) const try {
    if (!store.Exists()) return;
    for (const store::FoundFolder& in : found.folders)
      store::AskDaemon(in.folder, {.action = store::FolderRequest::Action::kSweep}, in.folder.tree());
    session_.RunJob("recoding", [&](Job& job) { store::ReclaimSpaceIfNeeded(store, session_.runtime(), job); });
  } catch (const Error& failure) {
    LogWarning("cannot remove unneeded packs now: " + Explain(failure));
  }

  ExitStatus Report() const {
    std::string reboot_advice;
    if (folders_.has_moved_any()) {
      for (const store::Store& store : outcome_.stores) reboot_advice += EnableAtLogin(store);
    }
    if (arguments_.json) {
      std::istringstream lines(reboot_advice);
      for (std::string line; std::getline(lines, line);) LogNote(line);
      Print(Indented(AsJson(outcome_)));
      return ReportFailures(outcome_);
    }
    PrintTable(outcome_);
    const ExitStatus status = ReportFailures(outcome_);
    if (!folders_.has_moved_any()) return status;
    Print(status == kSuccess ? "You can use the folder as before."
                             : "Despite the errors above, the folder is mounted and you can use it.");
    const bool is_automatic = !arguments_.once && std::ranges::all_of(outcome_.stores, store::AllowsBackgroundShrinking,
                                                                      &store::Store::folder);
    Print(is_automatic ? " New models in it will be shrunk automatically.\n" : "\n");
    Print("To undo this, run " + arguments_.store.CommandText("restore PATH") + ".\n" + reboot_advice);
    return status;
  }

  const ShrinkArguments& arguments_;
  const ShrinkSession session_;
  ShrinkOutcome outcome_;
  ShrinkFolders folders_{arguments_, session_, outcome_};
};

}  // namespace

Action DeclareShrink(CLI::App& command) {
  const auto arguments = std::make_shared<ShrinkArguments>();
  AddPaths(command, arguments->paths);
  command.add_flag("--dry-run", arguments->dry_run, "Only estimate the saving, and change nothing");
  const std::map<std::string, uint32_t> seconds_in = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  CLI::Option* after =
      command
          .add_option("--after", arguments->after_seconds,
                      "Shrink a new file once it has been unchanged for this long: 30s, 10m (the default), 2h or 1d")
          ->type_name("DURATION")
          ->transform(CLI::AsNumberWithUnit(seconds_in).description(""));
  command.add_flag("--once", arguments->once, "Shrink nothing in the background")->excludes(after);
  AddExclude(command, arguments->exclude);
  AddParity(command, arguments->parity,
            "Add this much parity data to each pack, so that damage can be repaired (default 1)");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] {
    // Make the paths absolute, because `shrink` may have to move the directory that they are relative to.
    for (std::string& path : arguments->paths) path = std::filesystem::absolute(path);
    return ShrinkCommand(*arguments).Run();
  };
}

}  // namespace tensormount
