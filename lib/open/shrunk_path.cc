#include "open/shrunk_path.h"

#include <deque>

#include "base/environment.h"
#include "base/error.h"
#include "base/wording.h"
#include "open/held_file.h"
#include "open/mount_note.h"
#include "open/store_json.h"
#include "open/store_link.h"

namespace tensormount::store {
namespace {

// `folder` is a shrunk folder's directory, STORE/folders/KEY. If `store` has a different directory with the same KEY,
// returns that directory. One of the two stores is then a copy of the other.
std::optional<Path> FindCopyInStore(const Path& store, const Path& folder) {
  if (store.empty()) return std::nullopt;
  const Path copy = WithParentResolved(store / "folders" / folder.filename());
  std::error_code either_is_absent;
  const bool is_other = IsFolderInStore(copy) && !std::filesystem::equivalent(copy, folder, either_is_absent);
  return is_other ? std::optional(copy) : std::nullopt;
}

[[noreturn]] void FailOtherStore(const Path& point, const Path& folder, const Path& store, const char* remedy) {
  throw Error(
      kAmbiguous, point.native(),
      "it comes from the store " + folder.parent_path().parent_path().native() + ", and not from " + store.native(),
      remedy);
}

// Finds a shrunk folder's directory in the store. The note file in the mount point `point` gives that directory as
// `noted`. But `noted` is out of date if the whole disk is now mounted at a different path. To handle that case, this
// also looks for a store in each ancestor of `point`.
Path FindFolderOfNote(const Path& point, const Path& noted, const Path& store) {
  const Path within_store = Path("folders") / noted.filename();
  std::vector<Path> places = {noted};
  if (const std::optional<Path> named = FindCopyInStore(store, noted)) {
    const bool belongs_here =
        !IsFolderInStore(noted) || BytesIn(ReadChecked(*named / "folder.json", kFolderVersion).at("path")) == point;
    if (!belongs_here) FailOtherStore(point, noted, store, "name the store that it comes from, or name no store");
    return *named;
  }
  for (Path above = point; above.has_relative_path();) {
    above = above.parent_path();
    places.push_back(above / NameOfStoreOnDisk() / within_store);
  }
  for (const Path& place : places) {
    if (IsFolderInStore(place)) return place;
  }
  if (LinkStatus(noted / "files")) FailLostRecord(kAbsent, noted / "folder.json");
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

std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted) {
  return Follow(path, store, mounted).place;
}

Followed FollowUnmounted(const Path& path) { return Follow(path, FromEnvironment({"TENSORMOUNT_STORE"}), {}); }

}  // namespace tensormount::store
