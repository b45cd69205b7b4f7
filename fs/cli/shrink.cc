#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>

#include <sstream>

#include "base/mount_table.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/shrink_report.h"
#include "cli/store_mount.h"
#include "cli/store_service.h"
#include "daemon/session.h"
#include "open/mount_note.h"
#include "output/disk.h"
#include "process/log.h"
#include "store/choose_folders.h"
#include "store/eligibility.h"
#include "store/folder_request.h"
#include "store/links.h"
#include "store/stores.h"
#include "store/take_in.h"
#include "store/tidy.h"

namespace tensormount {
namespace {

struct ShrinkArguments {
  std::vector<std::string> paths;
  StoreArgument store;
  std::optional<uint32_t> after_seconds;
  bool once = false;
  std::vector<std::string> exclude;
  std::optional<uint32_t> parity;
  bool dry_run = false;
  bool json = false;
};

// A setting that the command line does not give keeps the folder's earlier value.
store::FolderSettings WithArguments(store::FolderSettings settings, const ShrinkArguments& arguments) {
  if (arguments.after_seconds) settings.after = std::chrono::seconds(*arguments.after_seconds);
  if (arguments.once) settings.after.reset();
  if (!arguments.exclude.empty()) settings.exclude = arguments.exclude;
  if (!arguments.store.option_lists.empty()) settings.mount_options = arguments.store.option_lists;
  settings.parity = arguments.parity.value_or(settings.parity);
  return settings;
}

void WarnOfFleetingStore(const store::Store& store, const Path& folder) {
  const uint32_t type = File(disk::NearestExisting(store.folder()), O_PATH).FilesystemType();
  if ((type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC) && File(folder, O_PATH).FilesystemType() != type) {
    LogWarning(fmt::format("the store will hold the only copy, and it goes {}; choose a lasting place with --store",
                           type == TMPFS_MAGIC ? "at the next reboot" : "with this container"));
  }
}

class ShrinkCommand {
 public:
  explicit ShrinkCommand(const ShrinkArguments& arguments)
      : arguments_(arguments), session_(arguments.store.StartSession()) {
    outcome_.is_estimate = arguments.dry_run;
  }

  ExitStatus Run() && {
    store::RequireGoodPaths(arguments_.paths, named_store_,
                            session_.runtime());  // First, so that a wrong path changes nothing.
    if (!arguments_.dry_run) RequireFuse();
    for (const std::string& path : arguments_.paths) ChooseFolders(store::Resolved(path, named_store_));
    for (const auto& [path, store] : chosen_) MoveIntoStore(path, store);
    store::Found found = Find(arguments_.paths);
    // Lock out the background packer before sampling, since a file that another process has open is not shrunk.
    std::vector<File> locks;
    bool has_changed = !found.links.empty();
    std::ranges::sort(found.folders, {}, &store::FoundFolder::folder);
    for (const store::FoundFolder& in : arguments_.dry_run ? std::vector<store::FoundFolder>() : found.folders) {
      locks.push_back(in.folder.LockForPacking(session_.runtime()));
      has_changed |= StateOf(in.folder) != MountState::kMounted;
      if (!MountWithLinksAsFiles(in, found)) return kFailure;
    }
    if (has_changed || !std::ranges::all_of(found.files, store::IsUnchangedSinceFound)) found = Find(arguments_.paths);
    store::SkipFoldersUsedAsCwd(found);
    ShrinkByStore(found);
    return Report();
  }

 private:
  store::Found Find(std::span<const std::string> paths) const {
    store::Found found =
        (arguments_.dry_run ? store::FindFiles : store::TidyAndFindFiles)(paths, named_store_, session_.runtime());
    for (const store::FoundFolder& in : found.folders)
      store::SkipExcluded(found, in.point, WithArguments(in.folder.ReadSettings(), arguments_).exclude);
    for (const std::string& path : paths)
      store::SkipExcluded(found, store::Resolved(path, named_store_), arguments_.exclude);
    return found;
  }

  store::Survey Sample(store::Found found, const store::Store& store) const {
    store::Survey survey;
    session_.RunJob("sampling", [&](Job& job) {
      survey =
          store::SurveyFiles(std::move(found), store, WithArguments({}, arguments_).parity, session_.runtime(), job);
    });
    return survey;
  }

  void ChooseFolders(const Path& path) {
    if (store::FindShrunkFolder(path, named_store_, store::ShrunkFolder::Mounted())) return;
    const store::Store store = store::StoreFor(path, named_store_);
    const auto find_models = [&] {
      store::Found found = Find(std::array{path.native()});
      std::erase_if(found.files, [](const store::FoundFile& file) { return file.shown != file.path(); });
      std::vector<Path> models;
      for (const store::FoundLink& link : found.links) {
        if (link.shown == link.path && store.HasPack(link.link.sha256)) models.push_back(link.path);
      }
      for (const store::Task& task : Sample(std::move(found), store).tasks)
        std::ranges::copy(task.file.names, std::back_inserter(models));
      return models;
    };
    for (const Path& folder : store::ChooseFolders(path, store, find_models)) {
      if (ChosenStoreOf(folder)) continue;
      std::erase_if(chosen_, [&](const auto& one) { return IsWithin(one.first, folder); });  // Mounts do not nest.
      chosen_.emplace(folder, store::StoreFor(folder, named_store_));
    }
  }

  std::optional<store::Store> ChosenStoreOf(const Path& path) const {
    const auto found = std::ranges::find_if(chosen_, [&](const auto& one) { return IsWithin(path, one.first); });
    return found == chosen_.end() ? std::nullopt : std::optional(found->second);
  }

  void MoveIntoStore(const Path& path, const store::Store& store) {
    LogNote(fmt::format("{} {} into {}, and mounted back in its place", ShortPath(path),
                        arguments_.dry_run ? "would be moved" : "is being moved", ShortPath(store.folder())));
    WarnOfFleetingStore(store, path);
    if (arguments_.dry_run) return outcome_.taken_in.push_back(path);
    if (IsWithin(std::filesystem::current_path(), path)) std::filesystem::current_path(path.parent_path());
    std::optional<store::ShrunkFolder> folder;
    outcome_.Attempt(path, [&] {
      store.Create();
      store::Register(store);
      session_.RunJob("moving", [&](Job&) {
        folder = store::MoveIntoStore(WithArguments({path, FilesystemOf(path).point}, arguments_), store,
                                      session_.runtime());
      });
    });
    if (!folder) return;
    outcome_.taken_in.push_back(path);
    new_folders_.insert(*folder);
  }

  bool MountWithLinksAsFiles(const store::FoundFolder& in, const store::Found& found) {
    const store::ShrunkFolder& folder = in.folder;
    store::NoteMountPoint(folder, in.point);
    folder.Write(WithArguments(folder.ReadSettings(), arguments_));
    store::Register(folder.store());
    if (EnsureMounted(folder) && TurnLinksIntoFiles(folder, found)) return true;
    // A new folder that cannot be mounted is moved back, or its files would be out of reach.
    for (const store::ShrunkFolder& one : new_folders_) {
      if (one.mount_point() || !one.ListHeld().empty()) continue;
      const File lock = one.Lock();
      store::MoveOutOfStore(one, session_.runtime());
    }
    return false;
  }

  // Returns whether the folder is still mounted.
  bool TurnLinksIntoFiles(const store::ShrunkFolder& folder, const store::Found& found) {
    std::vector<store::FoundLink> links;
    std::ranges::copy_if(found.links, std::back_inserter(links),
                         [&](const store::FoundLink& link) { return IsWithin(link.path, folder.tree()); });
    if (links.empty()) return true;
    outcome_.Attempt(links.front().shown, [&] {
      UnmountFolder(folder);
      const File lock = folder.Lock();
      session_.RunJob("checking", [&](Job& job) {
        std::ranges::copy(store::TurnLinksIntoFiles(folder, links, outcome_, session_.runtime(), job),
                          std::back_inserter(outcome_.relinked));
      });
    });
    return EnsureMounted(folder);
  }

  // Returns nothing for a file that is in no shrunk folder, and in a dry run would not be in one.
  std::optional<store::Store> StoreOf(const Path& path, const store::Found& found) const {
    if (const store::FoundFolder* in = found.FolderHolding(path)) return in->folder.store();
    return arguments_.dry_run ? ChosenStoreOf(path) : std::nullopt;
  }

  std::string WhyInNoFolder(const Path& path, const store::Store& store) const {
    if (ChosenStoreOf(path)) return "its folder could not be moved into the store";
    return "its folder " + store::ReasonNotToMount(path.parent_path(), store).value_or("is not shrunk") +
           "; move it into a folder of its own";
  }

  void ShrinkByStore(store::Found found) {
    outcome_.Append(found);
    static_cast<store::Problems&>(found) = {};
    std::map<Path, std::vector<store::FoundFile>> by_store;
    for (const store::FoundFolder& in : found.folders) by_store[in.folder.store().folder()];
    for (const auto& [path, store] : chosen_) by_store[store.folder()];
    const store::Store usual =
        by_store.empty() ? store::StoreFor(store::Resolved(arguments_.paths.front(), named_store_), named_store_)
                         : store::Store(by_store.begin()->first);
    store::Found outside;
    for (const store::FoundFile& file : std::exchange(found.files, {})) {
      const std::optional<store::Store> store = StoreOf(file.path(), found);
      (store ? by_store[store->folder()] : outside.files).push_back(file);
    }
    const store::Survey unreached = Sample(outside, usual);
    outcome_.Append(unreached.found);
    for (const store::Task& task : unreached.tasks)
      outcome_.left_alone.push_back(store::LeftAlone::Of(task.file, WhyInNoFolder(task.file.path(), usual)));
    for (const store::FoundLink& link : found.links) {
      if (StoreOf(link.path, found)) continue;
      outcome_.left_alone.push_back({link.shown, 0,
                                     usual.HasPack(link.link.sha256)
                                         ? WhyInNoFolder(link.path, usual)
                                         : "it is in another store, " + link.link.store.native()});
    }
    outcome_.found = found;
    for (auto& [folder, files] : by_store) {
      found.files = std::move(files);
      ShrinkInto(outcome_.stores.emplace_back(folder), found);
    }
    if (outcome_.stores.empty()) outcome_.stores.push_back(usual);
  }

  void ShrinkInto(const store::Store& store, const store::Found& found) {
    if (!arguments_.dry_run) Tidy(store, found);  // First, to make room.
    const store::Survey survey = Sample(found, store);
    const uint64_t room = survey.RoomNeeded(store);
    outcome_.room_needed = std::max(outcome_.room_needed, room);
    if (!survey.tasks.empty()) {
      LogNote(fmt::format("to shrink {} takes {} of room for a while in {}, which has {}",
                          Counted(survey.tasks.size(), "file"), HumanSize(room), ShortPath(store.folder()),
                          HumanSize(disk::FreeBytes(store.folder()))));
    }
    store::ShrinkReport report = store::EstimateReport(survey);
    if (!arguments_.dry_run && !survey.tasks.empty()) {
      Workload workload{.passes = store::kShrinkPasses};
      for (const store::Task& task : survey.tasks) workload.bytes += task.file.status.st_size;
      session_.RunJob(
          "shrinking", [&](Job& job) { report = store::Shrink(survey, store, session_.runtime(), job); }, workload);
      // Files that failed may have left unneeded packs behind.
      if (report.shrunk.size() < survey.tasks.size() || !store.ListForRecoding().empty()) Tidy(store, found);
    }
    outcome_.Append(report);
    std::ranges::move(report.shrunk, std::back_inserter(outcome_.shrunk));
  }

  // Damage elsewhere in the store does not stop new files from being shrunk.
  void Tidy(const store::Store& store, const store::Found& found) const try {
    if (!store.Exists()) return;
    for (const store::FoundFolder& in : found.folders) store::AskDaemon(in.folder, {}, in.folder.tree());
    session_.RunJob("recoding", [&](Job& job) { store::TidyIfNeeded(store, session_.runtime(), job); });
  } catch (const Error& failure) {
    LogWarning("packs that are no longer needed stay for now: " + Explain(failure));
  }

  ExitStatus Report() const {
    std::string reboot_advice;
    if (!new_folders_.empty()) {
      for (const store::Store& store : outcome_.stores) reboot_advice += SeeToReboots(store);
    }
    if (arguments_.json) {
      std::istringstream lines(reboot_advice);
      for (std::string line; std::getline(lines, line);) LogNote(line);
      Print(Indented(AsJson(outcome_)));
      return ReportFailures(outcome_);
    }
    PrintTable(outcome_);
    const ExitStatus status = ReportFailures(outcome_);
    if (new_folders_.empty()) return status;
    Print(status == kSuccess ? "You can use the folder as before."
                             : "Despite the errors above, the folder is mounted and you can use it.");
    Print(arguments_.once ? "\n" : " New models in it will be shrunk automatically.\n");
    Print("To undo this, run " + arguments_.store.CommandText("restore PATH") + ".\n" + reboot_advice);
    return status;
  }

  const ShrinkArguments& arguments_;
  const Session session_;
  const Path named_store_ = store::NamedStore(arguments_.store.folder);
  std::map<Path, store::Store> chosen_;
  std::set<store::ShrunkFolder> new_folders_;
  ShrinkOutcome outcome_;
};

}  // namespace

Action DeclareShrink(CLI::App& command) {
  const auto arguments = std::make_shared<ShrinkArguments>();
  AddPaths(command, arguments->paths);
  command.add_flag("--dry-run", arguments->dry_run, "Only estimate what it would save");
  const std::map<std::string, uint32_t> seconds_in = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  CLI::Option* after = command
                           .add_option("--after", arguments->after_seconds,
                                       "Shrink a new file once it has been unchanged for this long (default 10m)")
                           ->type_name("DURATION")
                           ->transform(CLI::AsNumberWithUnit(seconds_in).description(""));
  command.add_flag("--once", arguments->once, "Shrink nothing in the background")->excludes(after);
  AddExclude(command, arguments->exclude);
  AddParity(command, arguments->parity, "Add this much to each pack, so that damage can be repaired (default 1)");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] {
    // The working folder may be the one that is moved.
    for (std::string& path : arguments->paths) path = std::filesystem::absolute(path);
    return ShrinkCommand(*arguments).Run();
  };
}

}  // namespace tensormount
