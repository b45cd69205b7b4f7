#include "store/swap.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "output/disk.h"
#include "store/vouch.h"

namespace tensormount::store {
namespace {

constexpr std::string_view kAsidePrefix = ".tensormount-";
constexpr std::string_view kShrinking = ".shrinking";  // A new link, or the file that it has displaced.
constexpr std::string_view kRestoring =
    ".restoring";  // A new file, perhaps unfinished, or the link that it has displaced.

Path AsideOf(const Path& path, std::string_view suffix) {
  return path.parent_path() /
         fmt::format("{}{:016x}{}", kAsidePrefix, FastHash(AsBytes(path.filename().native())), suffix);
}

std::optional<FileId> IdAt(const Path& path) {
  const std::optional<struct stat> status = LinkStatus(path);
  return status ? std::optional(FileId::Of(*status)) : std::nullopt;
}

void SetModified(const Path& path, timespec modified) {
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, modified};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);  // Only its owner may.
}

class KeptFolderTime {
 public:
  explicit KeptFolderTime(const Path& inside) : folder_(inside.parent_path()), status_(LinkStatus(folder_)) {}
  ~KeptFolderTime() {
    if (status_) SetModified(folder_, status_->st_mtim);
  }
  KeptFolderTime(const KeptFolderTime&) = delete;
  KeptFolderTime& operator=(const KeptFolderTime&) = delete;

 private:
  Path folder_;
  std::optional<struct stat> status_;
};

// What has just been made beside a file, to take its place. It goes again if it does not.
class Replacement {
 public:
  Replacement(Path aside, FileId id) : aside_(std::move(aside)), id_(id) {}
  explicit Replacement(const Path& aside) : Replacement(aside, IdAt(aside).value_or(FileId())) {}
  ~Replacement() {
    if (struct stat now{}; lstat(aside_.c_str(), &now) == 0 && FileId::Of(now) == id_) unlink(aside_.c_str());
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  // A plain rename would destroy whatever had arrived since the last look. An exchange can be taken back.
  void Displace(const Path& path, const std::function<bool(const Path&)>& is_expected) const {
    const auto require = [&](bool holds) {
      if (!holds) FailChangedMeanwhile(path.native());
    };
    const Path folder = path.parent_path();
    disk::Sync(folder);
    require(IdAt(aside_) == id_ && is_expected(path));
    if (disk::Exchange(aside_, path)) {
      try {
        disk::Sync(folder);
        require(is_expected(aside_));
      } catch (const Error&) {
        if (IdAt(path) == id_) disk::Exchange(aside_, path);
        throw;
      }
      disk::RemoveFile(aside_);
    } else {
      disk::Rename(aside_, path);
    }
    disk::Sync(folder);
  }

 private:
  Path aside_;
  FileId id_;
};

std::function<bool(const Path&)> IsLink(const Link& link) {
  return [&link](const Path& path) { return Link::At(path) == link; };
}

// Whoever is writing it holds a lock.
bool RemoveUnlessInUse(const Path& unfinished) {
  const File file(unfinished, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  disk::RemoveFile(unfinished);
  return true;
}

}  // namespace

void FailChangedMeanwhile(std::string_view file) {
  throw Error(kTemporary, file, "it changed meanwhile, so it stays as it is", "try again later");
}

void RequireLinksPossible(const Path& path) {
  const KeptFolderTime time(path);
  const Path aside = AsideOf(path, kShrinking);
  disk::CreateLink(Link{"/", {}, path.filename()}.target(), aside);
  disk::RemoveFile(aside);
}

void PutLink(const Path& path, const Link& link, const Origin& origin,
             const std::function<bool(const Path&)>& is_expected) {
  const KeptFolderTime time(path);
  const Path aside = AsideOf(path, kShrinking);
  disk::CreateLink(link.target(), aside);
  const Replacement replacement(aside);
  SetModified(aside, origin.stamp.modified);
  if (origin.group) std::ignore = lchown(aside.c_str(), static_cast<uid_t>(-1), *origin.group);
  replacement.Displace(path, is_expected);
}

void PutFile(const Path& path, const Link& link, const Origin& origin, const std::function<void(const File&)>& write) {
  const KeptFolderTime time(path);
  const Path aside = AsideOf(path, kRestoring);
  const int descriptor = open(aside.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0 && errno == EEXIST) {
    throw Error(kTemporary, path.native(), "another command is restoring it", "wait for that to end");
  }
  if (descriptor < 0) throw SystemError(path.native(), "create it");
  const File file(descriptor, path);
  flock(descriptor, LOCK_EX | LOCK_NB);
  const Replacement replacement(aside, FileId::Of(file.Status()));
  write(file);
  File(dup(descriptor), path).Close();  // A server may report a failed write only now, and set the time.
  origin.ApplyTo(file);
  file.Sync();
  replacement.Displace(path, IsLink(link));
}

bool PutHardLink(const Path& path, const Link& link, const Path& existing) {
  const KeptFolderTime time(path);
  const Path aside = AsideOf(path, kRestoring);
  if (::link(existing.c_str(), aside.c_str()) != 0) return false;
  Replacement(aside).Displace(path, IsLink(link));
  return true;
}

bool IsLeftover(const Path& path) {
  const std::string name = path.filename();
  return name.starts_with(kAsidePrefix) && (name.ends_with(kShrinking) || name.ends_with(kRestoring));
}

std::vector<Path> LeftoversOf(const Path& path) {
  std::vector<Path> leftovers = {AsideOf(path, kShrinking), AsideOf(path, kRestoring)};
  std::erase_if(leftovers, [](const Path& leftover) { return !LinkStatus(leftover); });
  return leftovers;
}

bool ClearLeftover(const Path& leftover, Job& job) {
  const KeptFolderTime time(leftover);
  if (!LinkStatus(leftover) || Link::At(leftover)) {
    disk::RemoveFile(leftover);
    return true;
  }
  const Path folder = leftover.parent_path();
  const std::string suffix = leftover.extension();
  for (const std::string& name : NamesIn(folder, folder)) {
    const std::optional<Link> link =
        AsideOf(folder / name, suffix) == leftover ? Link::At(folder / name) : std::nullopt;
    if (!link) continue;
    if (suffix == kRestoring) return RemoveUnlessInUse(leftover);
    // Another file's link may have been moved there since.
    if (Sha256Of(File(leftover, O_RDONLY | O_NOFOLLOW | O_NONBLOCK), job) != link->sha256) return false;
    disk::Rename(leftover, folder / name);
    disk::Sync(folder);
    return true;
  }
  return false;
}

}  // namespace tensormount::store
