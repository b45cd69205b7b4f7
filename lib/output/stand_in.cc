#include "output/stand_in.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <set>
#include <sstream>

#include "base/acl.h"
#include "base/error.h"
#include "base/kernel.h"
#include "output/disk.h"
#include "output/staging_folder.h"

namespace tensormount {
namespace {

// Do not swap a directory that has more than this many entries, not counting the files being replaced. The swap needs a
// hard link to every file, and so large a directory is not just a model.
constexpr size_t kMaxOtherEntries = 10'000;

// Throws a SystemError for errno `code`. If the filesystem or directory does not allow the operation, the error's kind
// is kRefused, which makes the caller fall back to merging without a swap.
[[noreturn]] void FailToStandIn(const Path& path, int code = errno) {
  constexpr std::array kUnsupportedCodes = {EINVAL, ENOSYS, EOPNOTSUPP, EXDEV, EBUSY, EMLINK};
  throw SystemError(path.native(), "replace it", std::ranges::count(kUnsupportedCodes, code) > 0 ? EPERM : code);
}

void Exchange(const Path& a, const Path& b) {
  if (renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) != 0) FailToStandIn(b);
}

bool IsMountPoint(const Path& folder) {
  struct statx status {};
  return statx(AT_FDCWD, folder.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) != 0 ||
         (status.stx_attributes_mask & ~status.stx_attributes & kernel::kStatxIsMountRoot) == 0;
}

// Whether the current working directory is inside `folder`. Such a folder must not be swapped out: if we were then
// killed, the user's shell would be left in a hidden directory that is later removed.
bool HoldsWorkingFolder(const Path& folder) {
  std::error_code deleted;
  return IsWithin(std::filesystem::current_path(deleted), folder);
}

std::string LedgerLine(const Path& path, const struct stat& status) {
  return fmt::format("{} {}", status.st_ino, path.native());
}

class StandIn {
 public:
  explicit StandIn(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }

  void Build(const Merge& merge, const Path& staging, const Path& folder) {
    std::set<Path> left_out(merge.displaced.begin(), merge.displaced.end());
    left_out.insert(staging.filename());
    Copy(folder, "");
    size_t others = 0;
    disk::Walk(folder, [&](const Path& path, const struct stat& status) {
      ledger_ += LedgerLine(path, status) + '\0';
      if (left_out.contains(path)) return false;
      if (++others > kMaxOtherEntries) FailToStandIn(folder, EPERM);
      Copy(folder, path);
      return true;
    });
    const Path staged = staging / StagingFolder::kNew;
    disk::Walk(staged, [&](const Path& path, const struct stat&) {
      if (!disk::IsFolder(path_ / path)) Copy(staged, path);
      return true;
    });
    std::ranges::for_each(folders_, disk::Sync);
    WriteLedger();
  }

 private:
  void Copy(const Path& root, const Path& path) {
    const Path from = root / path;
    const Path to = path_ / path;
    const std::optional<struct stat> status = LinkStatus(from);
    if (!status) return;
    if (S_ISDIR(status->st_mode)) {
      if (status->st_uid != geteuid() || IsMountPoint(from)) FailToStandIn(from, EPERM);
      if (mkdir(to.c_str(), 0700) != 0 || chown(to.c_str(), status->st_uid, status->st_gid) != 0 ||
          chmod(to.c_str(), (status->st_mode & 07777) | S_IRWXU) != 0) {
        FailToStandIn(from);
      }
      WriteAcl(to, ReadAcl(from));
      folders_.push_back(to);
    } else if (link(from.c_str(), to.c_str()) != 0) {
      FailToStandIn(from);
    }
    ledger_ += LedgerLine(path, LinkStatus(to).value_or(*status)) + '\0';
  }

  void WriteLedger() const {
    File file(path_.parent_path() / StagingFolder::kLedger, O_WRONLY | O_CREAT | O_EXCL, 0600);
    file.Write(AsBytes(ledger_ + '\0'));  // An extra NUL at the end marks the list as completely written.
    file.Sync();
    file.Close();
    disk::Sync(path_.parent_path());
  }

  Path path_;
  std::vector<Path> folders_;
  std::string ledger_;
};

}  // namespace

bool ApplyMergeBehindStandIn(const Merge& merge, const Path& staging, const Path& folder, const OpenFiles& sources) {
  if (HoldsWorkingFolder(folder)) return false;
  const Path beside = StagingFolder::PathFor(folder.parent_path(), folder);
  std::optional<StagingFolder> swap_staging;
  StandIn stand_in(beside / StagingFolder::kNew);
  try {
    swap_staging.emplace(beside, folder, sources);
    stand_in.Build(merge, staging, folder);
    Exchange(stand_in.path(), folder);
  } catch (const Error& failure) {
    if (swap_staging) MoveBackNewFiles(beside, folder);
    failure.RethrowUnless({kRefused, kAbsent});
    return false;
  }

  // The merge is now committed: the updated copy is at `folder`, and stays there if anything below fails. The code
  // below applies the same merge to the original directory, and swaps the original back. That preserves the directory's
  // inode and attributes, and keeps it usable for processes that are working in it.
  const Path& real = stand_in.path();
  try {
    disk::Sync(folder.parent_path());
    ApplyMerge(merge, real / staging.filename(), real);
    Exchange(real, folder);
    disk::Sync(folder.parent_path());
  } catch (const Error&) {
    MoveBackNewFiles(beside, folder);
    throw;
  }
  MoveBackNewFiles(beside, folder);
  return true;
}

void MoveBackNewFiles(const Path& swap_staging, const Path& folder) {
  const Path ledger = swap_staging / StagingFolder::kLedger;
  const std::optional<struct stat> found = LinkStatus(ledger);
  if (!found) return;
  std::istringstream text{std::string(File(ledger, O_RDONLY).Read({0, static_cast<uint64_t>(found->st_size)}).text())};
  std::set<std::string> in_ledger;
  for (std::string line; std::getline(text, line, '\0');) in_ledger.insert(line);
  if (const Path hidden = swap_staging / StagingFolder::kNew; in_ledger.contains("") && disk::IsFolder(hidden)) {
    disk::Walk(hidden, [&](const Path& path, const struct stat& status) {
      if (path == swap_staging.filename()) return false;  // Skip our own staging directory.
      if (S_ISDIR(status.st_mode) && disk::IsFolder(folder / path)) return true;
      if (in_ledger.contains(LedgerLine(path, status))) return S_ISDIR(status.st_mode);
      disk::CreateFolders((folder / path).parent_path(), 0700);
      disk::Rename(hidden / path, folder / path);
      disk::Sync((folder / path).parent_path());
      return false;
    });
  }
  disk::RemoveAll(ledger);
}

}  // namespace tensormount
