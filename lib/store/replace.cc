#include "store/replace.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "output/disk.h"

namespace tensormount::store {

void FailChangedMeanwhile(std::string_view file) {
  throw Error(kTemporary, file, "another program changed it meanwhile, so it was left as it is", "try again later");
}

std::optional<FileId> IdAt(const Path& path) {
  const std::optional<struct stat> status = LinkStatus(path);
  return status ? std::optional(FileId::Of(*status)) : std::nullopt;
}

void CreateHardLink(const Path& existing, const Path& path) {
  if (linkat(AT_FDCWD, existing.c_str(), AT_FDCWD, path.c_str(), 0) != 0)
    throw SystemError(existing.native(), "link it");
}

DirectoryMtimeGuard::~DirectoryMtimeGuard() {
  if (!status_) return;
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, status_->st_mtim};
  // Best effort: only the directory's owner may set its time.
  utimensat(AT_FDCWD, folder_.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

Replacement::~Replacement() {
  if (struct stat now{}; lstat(temporary_.c_str(), &now) == 0 && FileId::Of(now) == id_) unlink(temporary_.c_str());
}

// Swaps the two files atomically, because a swap can be undone. An ordinary rename would destroy any file that another
// process put at `path` after `is_expected` had been called.
void Replacement::Displace(const Path& path, const std::function<bool(const Path&)>& is_expected) const {
  const auto require = [&](bool is_unchanged) {
    if (!is_unchanged) FailChangedMeanwhile(path.native());
  };
  const DirectoryMtimeGuard time(path);
  disk::Sync(temporary_.parent_path());
  require(IdAt(temporary_) == id_ && is_expected(path));
  if (!disk::Exchange(temporary_, path)) {
    disk::Rename(temporary_, path);
    return disk::Sync(path.parent_path());
  }
  try {
    require(is_expected(temporary_));
    disk::Sync(path.parent_path());
  } catch (const Error&) {
    if (IdAt(path) == id_) disk::Exchange(temporary_, path);
    throw;
  }
  disk::RemoveFile(temporary_);
}

}  // namespace tensormount::store
