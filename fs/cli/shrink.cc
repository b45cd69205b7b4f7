#include "store/shrink.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "daemon/mount.h"
#include "open/published.h"
#include "output/disk.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct ShrinkArguments {
  std::vector<std::string> paths;
  StoreArgument store;
  bool dry_run = false;
  bool json = false;
};

// A Hub cache's blob goes by its repository and its name there.
std::string LabelOf(const Path& path, std::span<const Path> symlinks) {
  for (const Path& symlink : symlinks) {
    const std::optional<Path> cache = HubCacheOf(symlink);
    const Path inside = cache ? symlink.lexically_relative(*cache) : "";
    const std::vector<Path> parts(inside.begin(), inside.end());
    if (parts.size() > 3 && parts[1] == "snapshots") {
      return parts[0] / "..." / inside.lexically_relative(parts[0] / parts[1] / parts[2]);
    }
  }
  return ShortPath(path);
}

// Of the PATHs, with what the store has grown by.
uint64_t TotalAfter(const store::Found& found, const store::ShrinkReport& report) {
  uint64_t total = found.disk_bytes;
  for (const store::Shrunk& one : report.shrunk) total += one.after - store::BlocksOf(one.file.status);
  return total;
}

std::string SizeRow(uint64_t before, uint64_t after, const std::string& label) {
  const double share = before == 0 ? 1 : static_cast<double>(after) / static_cast<double>(before);
  return fmt::format("{:>10} -> {:>10} {:>6.1f}%  {}\n", HumanSize(before), HumanSize(after), 100 * share,
                     Printable(label));
}

void PrintTable(const store::Found& found, const store::ShrinkReport& report, bool is_estimate) {
  const auto print_left = [](uint64_t bytes, const std::string& text) {
    Print(fmt::format("{:>10} {:>21}  {}\n", bytes == 0 ? "" : HumanSize(bytes), "left alone", Printable(text)));
  };
  for (const store::Shrunk& one : report.shrunk)
    Print(SizeRow(store::BlocksOf(one.file.status), one.after, LabelOf(one.file.path(), one.file.symlinks)));
  for (const store::LeftAlone& one : report.left_alone)
    print_left(one.bytes, LabelOf(one.path, one.symlinks) + ": " + one.reason);
  if (found.small_files > 0) {
    print_left(found.small_bytes,
               Counted(found.small_files, "small file") + ", under " + HumanSize(store::kSmallestFile));
  }
  if (report.earlier_links > 0) print_left(0, Counted(report.earlier_links, "file") + " shrunk already");
  for (const Path& path : report.relinked) Print(Printable(ShortPath(path)) + " now leads to this store\n");
  Print(SizeRow(found.disk_bytes, TotalAfter(found, report),
                is_estimate ? "total, estimated; nothing has been changed" : "total, with what the store has gained"));
}

Json AsJson(const store::Found& found, const store::ShrinkReport& report) {
  Json json = {{"disk_bytes_before", found.disk_bytes},
               {"disk_bytes_after", TotalAfter(found, report)},
               {"files", Json::array()},
               {"small_files", found.small_files},
               {"shrunk_already", report.earlier_links},
               {"relinked", std::vector<std::string>(report.relinked.begin(), report.relinked.end())}};
  for (const store::Shrunk& one : report.shrunk) {
    json["files"].push_back({{"path", one.file.path().native()},
                             {"sha256", one.sha256 ? Json(Hex(*one.sha256)) : Json()},
                             {"bytes", one.file.status.st_size},
                             {"disk_bytes_before", store::BlocksOf(one.file.status)},
                             {"disk_bytes_after", one.after}});
  }
  AddOmissions(report, json);
  return json;
}

void SayWhatItNeeds(const store::Survey& survey, const store::Store& store, uint64_t room) {
  const uint64_t free = disk::FreeBytes(store.folder());
  LogNote(fmt::format("to shrink {} takes {} of room for a while in {}, which has {}",
                      Counted(survey.tasks.size(), "file"), HumanSize(room), ShortPath(store.folder()),
                      HumanSize(free)));
  const File place(disk::NearestExisting(store.folder()), O_PATH);
  const uint32_t type = place.FilesystemType();
  const auto is_elsewhere = [&](const store::Task& task) {
    return File(disk::NearestExisting(task.file.path().parent_path()), O_PATH).FilesystemType() != type;
  };
  if ((type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC) && std::ranges::any_of(survey.tasks, is_elsewhere)) {
    LogWarning(fmt::format("the store will hold the only copy, and it goes {}; choose a lasting place with --store",
                           type == TMPFS_MAGIC ? "at the next reboot" : "with this container"));
  }
}

void ExplainLinks(const StoreArgument& argument) {
  const bool is_enabled = ServiceOf(argument.store()).IsEnabled();
  Print(
      fmt::format("The shrunk files are now read-only links, which work only while the store is mounted.\n{}"
                  "{} puts the plain files back.\n",
                  is_enabled ? "" : argument.CommandText("store enable") + " mounts it again after each reboot.\n",
                  argument.CommandText("restore PATH")));
}

ExitStatus RunShrink(const ShrinkArguments& arguments) {
  const store::Store store = arguments.store.store();
  const Session session = arguments.store.StartSession();
  if (!arguments.dry_run && !IsMounted(store)) RequireFuse();
  store::Survey survey;
  session.RunJob("sampling", [&](Job& job) {
    const auto find = arguments.dry_run ? store::FindFiles : store::TidyAndFindFiles;
    survey = store::SurveyFiles(find(arguments.paths, store, session.runtime()), store, session.runtime(), job);
  });
  const uint64_t room = survey.RoomNeeded(store);
  if (!survey.tasks.empty()) SayWhatItNeeds(survey, store, room);

  store::ShrinkReport report = store::Foresee(survey);
  if (!arguments.dry_run) {
    const bool needs_mount = !survey.tasks.empty() || (!survey.found.links.empty() && store.Exists());
    if (needs_mount && EnsureMounted(arguments.store) != kSuccess) return kFailure;
    Workload workload{.passes = store::kShrinkPasses};
    for (const store::Task& task : survey.tasks) workload.bytes += task.file.status.st_size;
    session.RunJob(
        "shrinking", [&](Job& job) { report = store::Shrink(survey, store, session.runtime(), job); }, workload);
  }
  const bool has_new_links = !arguments.dry_run && !report.shrunk.empty();
  if (arguments.json) {
    Json json = {{"store", store.folder().native()}, {"dry_run", arguments.dry_run}, {"room_needed", room}};
    json.update(AsJson(survey.found, report));
    Print(Indented(json));
  } else {
    PrintTable(survey.found, report, arguments.dry_run);
    if (has_new_links) ExplainLinks(arguments.store);
  }
  if (has_new_links) {
    LogWarning(
        "a container, another user or another machine cannot follow the links until it has the store's mount "
        "too; the manual's store.md has a recipe for each");
  }
  return ReportFailures(report);
}

}  // namespace

Action DeclareShrink(CLI::App& command) {
  const auto arguments = std::make_shared<ShrinkArguments>();
  AddPaths(command, arguments->paths);
  command.add_flag("--dry-run", arguments->dry_run, "Only estimate what it would save");
  AddStore(command, arguments->store);
  AddJson(command, arguments->json);
  return [arguments] { return RunShrink(*arguments); };
}

}  // namespace tensormount
