#include "formats/checkpoint/dcp_times.h"

#include <fcntl.h>

#include <chrono>

#include "base/wording.h"

namespace tensormount::dcp {
namespace {

using Time = std::chrono::duration<long double>;

// Allows for clock skew between machines.
constexpr std::chrono::seconds kSlack(2);

Time TimeOf(const auto& stamp) { return std::chrono::seconds(stamp.tv_sec) + Time(stamp.tv_nsec) / 1e9; }

// Returns nullopt if the filesystem does not record creation times.
std::optional<Time> CreationTime(const std::string& path) {
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status) != 0) throw SystemError(path, "examine it");
  if ((status.stx_mask & STATX_BTIME) == 0 || status.stx_btime.tv_sec == 0) return std::nullopt;
  return TimeOf(status.stx_btime);
}

bool WasWrittenAfter(const FolderEntry& file, Time saved) {
  const Time written = TimeOf(file.attributes.modified);
  if (written <= saved + kSlack) return false;
  const std::optional<Time> created = CreationTime(file.disk_path);
  // The file was modified after the metadata. Its creation time separates the two possible causes:
  // - The folder was copied without its timestamps, which is harmless. The file was then created after the metadata.
  // - A second save overwrote the file. The file then keeps its old creation time, from before the metadata.
  return !created || *created > written || *created < saved;
}

}  // namespace

void RequireOneSave(const Checkpoint& checkpoint) {
  const Folder& folder = *checkpoint.folder;
  if (folder.is_remote()) return;
  const std::optional<FolderEntry> shared_metadata = folder.Find(".metadata");
  for (const std::string& name : checkpoint.names) {
    if (!name.ends_with(".distcp")) continue;
    const std::optional<FolderEntry> metadata =
        shared_metadata ? shared_metadata : folder.Find(name.substr(0, name.rfind('_')) + ".metadata");
    const std::optional<FolderEntry> file = folder.Find(name);
    if (!metadata || !file || file->disk_path.empty() || !WasWrittenAfter(*file, TimeOf(metadata->attributes.modified)))
      continue;
    throw Error(kAmbiguous, folder.Describe(name),
                "it was written after " + metadata->name + ", so an unfinished save may have mixed two steps here",
                {"use another step, or if copying the folder did that, pass ", Term::kAssumeOneSave});
  }
}

}  // namespace tensormount::dcp
