#include "open/unmounted_folder.h"

#include "base/wording.h"
#include "open/held_file.h"
#include "open/mount_note.h"
#include "open/shrunk_path.h"
#include "open/stored_pack.h"
#include "source/compose.h"
#include "source/disk_folder.h"

namespace tensormount::store {
namespace {

// A shrunk folder that is not mounted, and is read directly from the store. Symlinks are resolved as if the folder were
// mounted, so a relative symlink that leads out of the folder still reaches its target.
class UnmountedFolder final : public DiskFolder {
 public:
  using DiskFolder::DiskFolder;

 private:
  struct Inode {
    Path path;
    std::optional<ShrunkFile> shrunk;
    Path packs;
  };

  static Inode FindInode(const Path& path) {
    const auto [reached, place, point] = FollowUnmounted(path);
    if (!place) return {reached};
    const std::optional<std::string> key = HeldFile::KeyAt(place->beneath());
    if (!key) return {place->beneath()};
    const HeldFile held(place->folder, *key);
    const std::optional<ShrunkFile> shrunk = held.Read();
    return {shrunk ? held.empty_inode() : held.plain_inode(), shrunk,
            place->folder.parent_path().parent_path() / "packs"};
  }

  Path Canonical(const Path& path) const override { return FollowUnmounted(path).reached; }
  Path OnDisk(const Path& path) const override { return FindInode(path).path; }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    const std::optional<ShrunkFile> shrunk = FindInode(absolute() / name).shrunk;
    std::optional<FolderEntry> entry = DiskFolder::FindEntry(name);
    if (!entry || !shrunk) return entry;
    entry->size = shrunk->size;
    entry->stamp->modified = shrunk->modified;
    entry->attributes.modified = shrunk->modified;
    return entry;
  }

  SourcePtr OpenFile(const std::string& name) const override {
    const Inode found = FindInode(absolute() / name);
    if (!found.shrunk) return DiskFolder::OpenFile(name);
    const SourcePtr content = OpenStoredPack(found.packs, found.shrunk->sha256, runtime()).OpenFirstFile();
    // Report the file's path through the mount point, not its path in the store. FindPublishedHash looks for a
    // downloader's recorded hash by following symlinks from the reported path.
    return AsOpaqueFile(content, Describe(name), FindEntry(name).value().attributes, absolute() / name);
  }
};

}  // namespace

void RequireOnlyNote(const Path& point) {
  for (const std::string& name : NamesIn(point, point)) {
    if (name.starts_with(kNoteName)) continue;
    throw Error(kTemporary, (point / name).native(), "this was written while its shrunk folder was not mounted",
                {"run ", Term::kStoreMountCommand, ", which moves it into the folder"});
  }
}

std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime) {
  const auto [reached, place, point] = FollowUnmounted(source);
  if (point.empty()) return std::nullopt;
  RequireOnlyNote(point);
  const std::optional<struct stat> status = LinkStatus(place ? place->beneath() : reached);
  if (!status) throw SystemError(source.native(), "open it", ENOENT);
  if (S_ISDIR(status->st_mode)) return Place{std::make_shared<UnmountedFolder>(source, runtime)};
  return Place{std::make_shared<UnmountedFolder>(source.parent_path(), runtime), source.filename()};
}

}  // namespace tensormount::store
