#include "open/mount_note.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "base/environment.h"
#include "base/error.h"
#include "base/wording.h"
#include "open/held_file.h"
#include "open/store_json.h"
#include "open/store_link.h"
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

bool IsShrunkFolder(const Path& folder) { return access((folder / "folder.json").c_str(), F_OK) == 0; }

// Returns the directory in `store` with the same key as `folder`, unless that is `folder` itself. One of the two is
// then a copy of the other.
std::optional<Path> FindCopyInStore(const Path& store, const Path& folder) {
  if (store.empty()) return std::nullopt;
  const Path copy = WithParentResolved(store / "folders" / folder.filename());
  std::error_code either_is_absent;
  const bool is_other = IsShrunkFolder(copy) && !std::filesystem::equivalent(copy, folder, either_is_absent);
  return is_other ? std::optional(copy) : std::nullopt;
}

[[noreturn]] void FailOtherStore(const Path& point, const Path& folder, const Path& store, const char* remedy) {
  throw Error(
      kAmbiguous, point.native(),
      "it comes from the store " + folder.parent_path().parent_path().native() + ", and not from " + store.native(),
      remedy);
}

// Finds the store directory that a note names. The disk that holds both the mount point and the store may have been
// mounted elsewhere since the note was written, so the ancestors of `point` are searched too.
Path FindFolderOfNote(const Path& point, const Path& noted, const Path& store) {
  const Path within_store = Path("folders") / noted.filename();
  std::vector<Path> places = {noted};
  if (const std::optional<Path> named = FindCopyInStore(store, noted)) {
    const bool belongs_here =
        !IsShrunkFolder(noted) || BytesIn(ReadChecked(*named / "folder.json", kFolderVersion).at("path")) == point;
    if (!belongs_here) FailOtherStore(point, noted, store, "name the store that it comes from, or name no store");
    return *named;
  }
  for (Path above = point; above.has_relative_path();) {
    above = above.parent_path();
    places.push_back(above / NameOfStoreOnDisk() / within_store);
  }
  for (const Path& place : places) {
    if (IsShrunkFolder(place)) return place;
  }
  throw Error(kAbsent, point.native(),
              "it is a shrunk folder, and its store is not at " + noted.parent_path().parent_path().native(),
              {"mount that disk, or if the store has been moved, name its new place with ", Term::kStoreOption});
}

Followed Follow(const Path& path, const Path& store, const std::map<Path, Path>& mounted) {
  const Path absolute = std::filesystem::absolute(path).relative_path();
  std::deque<Path> steps(absolute.begin(), absolute.end());
  std::optional<PlaceInShrunkFolder> place;
  Path reached = "/";
  Path last_point;
  for (int links = 0; !steps.empty();) {
    const Path step = steps.front();
    steps.pop_front();
    if (step.empty() || step == ".") continue;
    const Path next = step == ".." ? reached.parent_path() : reached / step;
    if (place && !IsWithin(next, place->point)) place.reset();
    if (place) place->inside = next == place->point ? Path() : next.lexically_relative(place->point);
    if (!place && mounted.contains(next)) {
      place = {next, mounted.at(next)};
      if (FindCopyInStore(store, place->folder)) FailOtherStore(next, place->folder, store, "unmount it first");
    }
    std::error_code no_symlink;
    const Path real = place ? place->beneath() : next;
    const Path target = std::filesystem::read_symlink(real, no_symlink);
    if (!no_symlink && !HeldFile::KeyIn(target.native()) && !Link::At(real)) {
      steps.insert(steps.begin(), target.begin(), target.end());
      if (++links > kMaxLinks) throw SystemError(path.native(), "open it", ELOOP);
      continue;
    }
    reached = next;
    if (const std::optional<Path> noted = place || !no_symlink ? std::nullopt : ReadNote(next))
      place = {next, FindFolderOfNote(next, *noted, store)};
    if (place) last_point = place->point;
  }
  if (place) place->inside = reached == place->point ? Path() : reached.lexically_relative(place->point);
  return {reached, place, last_point};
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

void UpdateNote(const Path& point, const Path& folder) {
  const std::optional<Path> noted = ReadNote(point);
  if (noted != folder && !(noted && IsShrunkFolder(*noted))) WriteNote(point, folder);
}

std::string NameOfStoreOnDisk() { return ".tensormount-" + std::to_string(geteuid()); }

std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted) {
  return Follow(path, store, mounted).place;
}

Followed FollowUnmounted(const Path& path) { return Follow(path, FromEnvironment({"TENSORMOUNT_STORE"}), {}); }

}  // namespace tensormount::store
