#include "output/staging_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/error.h"
#include "output/disk.h"
#include "output/merge.h"
#include "output/stand_in.h"

namespace tensormount {
namespace {

Error Busy(const Path& destination) {
  return {kTemporary, destination.native(), "another command is writing it",
          "wait for that command to finish, or choose another name"};
}

// Creates and locks the staging directory. Returns nullopt if the command that last held the lock removed the directory
// meanwhile. The caller must then retry, because a lock on a deleted directory excludes nobody.
std::optional<File> TryToCreateAndLock(const Path& path, const Path& destination) {
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw SystemError(destination.native(), "create it");
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) return std::nullopt;
  if (descriptor < 0) throw SystemError(path.native(), "open it");
  File lock(descriptor, path);
  const bool is_ours = lock.Status().st_uid == geteuid() || NamesIn(path, path).empty();
  if (!is_ours || (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) throw Busy(destination);
  const std::optional<struct stat> at_path = LinkStatus(path);
  if (!at_path || FileId::Of(*at_path) != FileId::Of(lock.Status())) return std::nullopt;
  return lock;
}

File CreateAndLock(const Path& path, const Path& destination) {
  constexpr int kMaxAttempts = 8;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (std::optional<File> lock = TryToCreateAndLock(path, destination)) return *std::move(lock);
  }
  throw Busy(destination);
}

}  // namespace

Path StagingFolder::PathFor(const Path& parent, const Path& destination) {
  return parent / ("." + destination.filename().string().substr(0, 200) + ".partial");
}

StagingFolder::StagingFolder(Path path, const Path& destination, const OpenFiles& sources)
    : path_(std::move(path)), lock_(CreateAndLock(path_, destination)), inherits_acl_(!ReadAcl(path_).empty()) {
  const std::vector<std::string> names = NamesIn(path_, path_);
  const auto is_foreign = [](const std::string& name) {
    return name.substr(0, name.find('.')) != kNew && name != kReplaced && name != kJournal && name != kLedger;
  };
  bool holds_a_source = false;
  disk::Walk(path_, [&](const Path&, const struct stat& status) {
    holds_a_source |= status.st_nlink == 1 && sources.Contains(FileId::Of(status));
    return true;
  });
  if (holds_a_source || std::ranges::any_of(names, is_foreign)) {
    throw Error(kRefused, path_.native(), "this name is needed for unfinished output, but it holds other files",
                "move it away, or choose another destination");
  }
  UndoMerge(path_, destination);
  MoveBackNewFiles(path_, destination);
  for (const std::string& name : names) disk::RemoveAll(path_ / name);
}

gid_t StagingFolder::group() const {
  constexpr auto kNoSingleGroup = static_cast<gid_t>(-1);
  return inherits_acl_ ? kNoSingleGroup : lock_.Status().st_gid;
}

StagingFolder::~StagingFolder() {
  // Keep the directory if it has a kJournal or kLedger file. Either file means that a commit did not finish, so some of
  // the user's files may still be in here. The next command that writes to this destination moves them back.
  for (const std::string_view record : {kJournal, kLedger}) {
    if (access((path_ / record).c_str(), F_OK) == 0 || errno != ENOENT) return;
  }
  std::error_code left_for_the_next_attempt;
  std::filesystem::remove_all(path_, left_for_the_next_attempt);
}

}  // namespace tensormount
