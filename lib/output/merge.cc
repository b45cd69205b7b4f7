#include "output/merge.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include "base/error.h"
#include "output/disk.h"
#include "output/staging_folder.h"

namespace tensormount {
namespace {

// Returns the file's size and mtime, which distinguish a file that we added from one that has since replaced it. Inode
// numbers are not used, because some filesystems do not keep them stable.
std::string StampOf(const Path& path) {
  const std::optional<struct stat> status = LinkStatus(path);
  return status ? fmt::format("{} {}.{}", status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec) : "";
}

// The journal lists the path, size and mtime (see StampOf) of each entry to be added. Each field ends with a NUL byte.
void WriteJournal(const Merge& merge, const Path& staging) {
  std::string text;
  for (const Path& path : merge.added) {
    text += path.native() + '\0' + StampOf(staging / StagingFolder::kNew / path) + '\0';
  }
  File journal(staging / StagingFolder::kJournal, O_WRONLY | O_CREAT | O_EXCL, 0600);
  journal.Write(AsBytes(text));
  journal.Sync();
  journal.Close();
  disk::Sync(staging);
}

// Whether both paths are hard links to the same file. That happens if the process is killed between the link() and the
// unlink() that emulate a rename.
bool AreHardLinksToSameFile(const Path& a, const Path& b) {
  const std::optional<struct stat> first = LinkStatus(a);
  const std::optional<struct stat> second = LinkStatus(b);
  return first && second && FileId::Of(*first) == FileId::Of(*second);
}

// How much of a journalled merge has been carried out.
struct MergeProgress {
  std::vector<Path> added;
  std::vector<Path> displaced;
  bool is_complete = true;
};

MergeProgress ReadJournal(const Path& staging, const Path& folder) {
  const File journal(staging / StagingFolder::kJournal, O_RDONLY);
  std::istringstream text{std::string(journal.Read({0, static_cast<uint64_t>(journal.Status().st_size)}).text())};
  MergeProgress progress;
  for (std::string path, stamp; std::getline(text, path, '\0') && std::getline(text, stamp, '\0');) {
    const Path staged = staging / StagingFolder::kNew / path;
    const bool has_moved =
        IsContainedPath(path) && (!LinkStatus(staged) || AreHardLinksToSameFile(staged, folder / path));
    if (has_moved && StampOf(folder / path) == stamp) progress.added.emplace_back(path);
    progress.is_complete &= has_moved;
  }
  if (const Path replaced = staging / StagingFolder::kReplaced; disk::IsFolder(replaced)) {
    disk::Walk(replaced, [&](const Path& path, const struct stat& status) {
      if (!S_ISDIR(status.st_mode)) progress.displaced.push_back(path);
      return true;
    });
  }
  return progress;
}

void EndJournal(const Path& staging) {
  disk::RemoveAll(staging / StagingFolder::kJournal);
  disk::Sync(staging);
}

void MoveAll(const std::vector<Path>& paths, const Path& from, const Path& to) {
  std::set<Path> changed;
  for (const Path& path : paths) {
    disk::CreateFolders((to / path).parent_path(), 0700);
    if (AreHardLinksToSameFile(from / path, to / path)) {
      disk::RemoveFile(from / path);
    } else {
      disk::RenameToNewName(from / path, to / path);
    }
    changed.insert({(from / path).parent_path(), (to / path).parent_path()});
  }
  std::ranges::for_each(changed, disk::Sync);
}

}  // namespace

void ApplyMerge(const Merge& merge, const Path& staging, const Path& folder) {
  try {
    WriteJournal(merge, staging);
    MoveAll(merge.displaced, folder, staging / StagingFolder::kReplaced);
    MoveAll(merge.added, staging / StagingFolder::kNew, folder);
    EndJournal(staging);
  } catch (const Error&) {
    UndoMerge(staging, folder);
    throw;
  }
}

void UndoMerge(const Path& staging, const Path& folder) {
  if (!LinkStatus(staging / StagingFolder::kJournal)) return;
  if (MergeProgress progress = ReadJournal(staging, folder); !progress.is_complete) {
    MoveAll(progress.added, folder, staging / StagingFolder::kNew);
    std::erase_if(progress.displaced, [&](const Path& path) { return LinkStatus(folder / path).has_value(); });
    MoveAll(progress.displaced, staging / StagingFolder::kReplaced, folder);
  }
  EndJournal(staging);
}

void RequireNoUnfinishedMerge(const Path& folder) {
  std::error_code unreachable;
  const Path staging = StagingFolder::PathFor(folder, std::filesystem::canonical(folder, unreachable));
  if (access((staging / StagingFolder::kJournal).c_str(), R_OK) != 0) return;
  const MergeProgress progress = ReadJournal(staging, folder);
  if (progress.is_complete || (progress.added.empty() && progress.displaced.empty())) return;
  throw Error(kTemporary, folder.native(), "a command is replacing its files, or was killed while replacing them",
              "let that command finish, or run it again");
}

}  // namespace tensormount
