#include "open/mount_note.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

constexpr std::string_view kNoteText =
    "tensormount has shrunk this folder. Its files are here while it is mounted: run `tensormount store mount`.\n"
    "`tensormount restore` makes it an ordinary folder again. Until then its files are kept in:\n";

std::optional<Path> FolderInNote(const Path& note) {
  const File file(note, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  std::string text(kNoteText.size() + 4 * kKiB, '\0');
  text.resize(file.ReadSome(0, {reinterpret_cast<uint8_t*>(text.data()), text.size()}));
  if (!text.starts_with(kNoteText) || text.size() == kNoteText.size()) return std::nullopt;
  return text.substr(kNoteText.size(), text.size() - kNoteText.size() - 1);
}

}  // namespace

UnlockedMountPoint::UnlockedMountPoint(const Path& point) : folder_(point, O_RDONLY | O_DIRECTORY | O_NOFOLLOW) {
  if (fchmod(folder_.descriptor(), S_IRWXU) != 0) throw SystemError(point.native(), "enter it");
}

UnlockedMountPoint::~UnlockedMountPoint() { fchmod(folder_.descriptor(), kMountPointMode); }

void WriteNote(const Path& point, const Path& folder) {
  File file(point / (std::string(kNoteName) + ".new"), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644);
  file.Write(AsBytes(std::string(kNoteText) + folder.native() + "\n"));
  file.Sync();
  file.Close();
  disk::Rename(file.name(), point / kNoteName);
  disk::Sync(point);
}

std::optional<Path> ReadNote(const Path& point) {
  const Path note = point / kNoteName;
  struct stat status {};
  if (lstat(note.c_str(), &status) == 0) return FolderInNote(note);
  const bool is_locked = errno == EACCES && lstat(point.c_str(), &status) == 0 && status.st_uid == geteuid() &&
                         status.st_mode == (S_IFDIR | kMountPointMode);
  if (!is_locked || std::ranges::count(NamesIn(point, point), kNoteName) == 0) return std::nullopt;
  const UnlockedMountPoint unlocked(point);
  return FolderInNote(note);
}

bool IsFolderInStore(const Path& folder) { return access((folder / "folder.json").c_str(), F_OK) == 0; }

void UpdateNote(const Path& point, const Path& folder) {
  const std::optional<Path> noted = ReadNote(point);
  if (noted != folder && !(noted && IsFolderInStore(*noted))) WriteNote(point, folder);
}

std::string NameOfStoreOnDisk() { return ".tensormount-" + std::to_string(geteuid()); }

}  // namespace tensormount::store
