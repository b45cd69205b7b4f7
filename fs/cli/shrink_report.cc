#include "cli/shrink_report.h"

#include <fmt/core.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "cli/store_item.h"
#include "open/published.h"

namespace tensormount {
namespace {

// Returns the name to print for a file. A blob in a Hub cache is shown as REPOSITORY/.../FILE, not by its hash.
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

// Returns the disk usage of the PATH arguments after shrinking, including the packs that were added to the store.
uint64_t TotalAfter(const ShrinkOutcome& outcome) {
  uint64_t total = outcome.found.disk_bytes;
  for (const store::Shrunk& one : outcome.shrunk) total += one.after - store::DiskUsageOf(one.file.status);
  return total;
}

size_t ShrunkAlready(const ShrinkOutcome& outcome) {
  return outcome.found.shrunk.size() + (outcome.is_estimate ? outcome.found.links.size() : 0);
}

std::string SizeRow(uint64_t before, uint64_t after, const std::string& label) {
  const double share = before == 0 ? 1 : static_cast<double>(after) / static_cast<double>(before);
  return fmt::format("{:>10} -> {:>10} {:>6.1f}%  {}\n", HumanSize(before), HumanSize(after), 100 * share,
                     Printable(label));
}

}  // namespace

void PrintTable(const ShrinkOutcome& outcome) {
  const store::Found& found = outcome.found;
  const auto print_left = [](uint64_t bytes, const std::string& text) {
    Print(fmt::format("{:>10} {:>21}  {}\n", bytes == 0 ? "" : HumanSize(bytes), "left alone", Printable(text)));
  };
  for (const store::Shrunk& one : outcome.shrunk)
    Print(SizeRow(store::DiskUsageOf(one.file.status), one.after, LabelOf(one.file.shown, one.file.symlinks)));
  for (const store::LeftAlone& one : outcome.left_alone)
    print_left(one.bytes, LabelOf(one.path, one.symlinks) + ": " + one.reason);
  if (found.small_files > 0) {
    print_left(found.small_bytes,
               Counted(found.small_files, "small file") + ", under " + HumanSize(store::kSmallestFile));
  }
  if (ShrunkAlready(outcome) > 0) print_left(0, Counted(ShrunkAlready(outcome), "file") + " shrunk already");
  for (const Path& path : outcome.relinked) Print(Printable(ShortPath(path)) + " was a link, and is now a file\n");
  if (outcome.shrunk.empty()) {
    Print(outcome.is_estimate ? "No file would be shrunk. Nothing has been changed.\n" : "No file was shrunk.\n");
    return;
  }
  Print(SizeRow(found.disk_bytes, TotalAfter(outcome),
                outcome.is_estimate ? "total, estimated; nothing has been changed"
                                    : "total, including the new packs in the store"));
}

Json AsJson(const ShrinkOutcome& outcome) {
  const store::Found& found = outcome.found;
  Json json = {{"store", outcome.stores.front().folder().native()},
               {"dry_run", outcome.is_estimate},
               {"room_needed", outcome.room_needed},
               {"folders", EachAs(outcome.moved_folders, &Path::native)},
               {"disk_bytes_before", found.disk_bytes},
               {"disk_bytes_after", TotalAfter(outcome)},
               {"files", Json::array()},
               {"small_files", found.small_files},
               {"shrunk_already", ShrunkAlready(outcome)},
               {"relinked", EachAs(outcome.relinked, &Path::native)}};
  for (const store::Shrunk& one : outcome.shrunk) {
    json["files"].push_back({{"path", one.file.shown.native()},
                             {"sha256", one.sha256 ? Json(Hex(*one.sha256)) : Json()},
                             {"bytes", one.file.status.st_size},
                             {"disk_bytes_before", store::DiskUsageOf(one.file.status)},
                             {"disk_bytes_after", one.after}});
  }
  AddProblems(outcome, json);
  return json;
}

}  // namespace tensormount
