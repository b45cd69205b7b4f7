#include "store/replace_link.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "output/disk.h"
#include "source/local.h"
#include "store/replace.h"

namespace tensormount::store {
namespace {

constexpr std::string_view kTemporaryPrefix = ".tensormount-";
// Earlier releases swapped the user's file with a symlink through a temporary name with this suffix. After an
// interrupted swap, that name may hold either the symlink or the user's file. This release only cleans up such names,
// and never creates them.
constexpr std::string_view kShrinking = ".shrinking";
// The suffix of the temporary name that is used while a symlink is swapped with a restored file. Before the swap the
// name holds the new file, which may be unfinished. After the swap it holds the symlink.
constexpr std::string_view kRestoring = ".restoring";

Path TemporaryPathFor(const Path& path, std::string_view suffix) {
  return path.parent_path() /
         fmt::format("{}{:016x}{}", kTemporaryPrefix, FastHash(AsBytes(path.filename().native())), suffix);
}

std::function<bool(const Path&)> IsLink(const Link& link) {
  return [&link](const Path& path) { return Link::At(path) == link; };
}

Digest Sha256OfLeftover(const Path& path, Job& job) {
  const RuntimePtr runtime = Runtime::Start({});
  return job.Sha256Of(*LocalFolder(path.parent_path(), *runtime)->Open(path.filename()));
}

// Deletes the file, or returns false if a process is still writing it. Such a process holds an flock on the file.
bool RemoveUnlessInUse(const Path& unfinished) {
  const File file(unfinished, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  disk::RemoveFile(unfinished);
  return true;
}

}  // namespace

void PutFile(const Path& path, const Link& link, const Origin& origin, const std::function<void(const File&)>& write) {
  const DirectoryMtimeGuard time(path);
  const Path temporary = TemporaryPathFor(path, kRestoring);
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0 && errno == EEXIST) {
    throw Error(kTemporary, path.native(), "another command is restoring it", "wait for that command to finish");
  }
  if (descriptor < 0) throw SystemError(path.native(), "create it");
  const File file(descriptor, path);
  flock(descriptor, LOCK_EX | LOCK_NB);
  const Replacement replacement(temporary);
  write(file);
  // A network filesystem may report a failed write, and update the mtime, only on close.
  File(dup(descriptor), path).Close();
  origin.ApplyTo(file);
  file.Sync();
  replacement.Displace(path, IsLink(link));
}

bool PutHardLink(const Path& path, const Link& link, const Path& existing) {
  const DirectoryMtimeGuard time(path);
  const Path temporary = TemporaryPathFor(path, kRestoring);
  if (::link(existing.c_str(), temporary.c_str()) != 0) return false;
  Replacement(temporary).Displace(path, IsLink(link));
  return true;
}

bool IsLeftover(const Path& path) {
  const std::string name = path.filename();
  return name.starts_with(kTemporaryPrefix) && (name.ends_with(kShrinking) || name.ends_with(kRestoring));
}

std::vector<Path> LeftoversOf(const Path& path) {
  std::vector<Path> leftovers = {TemporaryPathFor(path, kShrinking), TemporaryPathFor(path, kRestoring)};
  std::erase_if(leftovers, [](const Path& leftover) { return !LinkStatus(leftover); });
  return leftovers;
}

bool ClearLeftover(const Path& leftover, Job& job) {
  const DirectoryMtimeGuard time(leftover);
  if (!LinkStatus(leftover) || Link::At(leftover)) {
    disk::RemoveFile(leftover);
    return true;
  }
  const Path folder = leftover.parent_path();
  const std::string suffix = leftover.extension();
  for (const std::string& name : NamesIn(folder, folder)) {
    const std::optional<Link> link =
        TemporaryPathFor(folder / name, suffix) == leftover ? Link::At(folder / name) : std::nullopt;
    if (!link) continue;
    if (suffix == kRestoring) return RemoveUnlessInUse(leftover);
    // `leftover` holds the user's original file. Move it back over the symlink `name` only if both have the same
    // content hash. The user may have moved a different file's symlink to `name` in the meantime.
    if (Sha256OfLeftover(leftover, job) != link->sha256) return false;
    disk::Rename(leftover, folder / name);
    disk::Sync(folder);
    return true;
  }
  return false;
}

}  // namespace tensormount::store
