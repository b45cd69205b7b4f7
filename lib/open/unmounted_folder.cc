#include "open/unmounted_folder.h"

#include "open/held_file.h"
#include "open/mount_note.h"
#include "source/local.h"
#include "source/relabelled.h"

namespace tensormount::store {
namespace {

// Symlinks are followed as they would be in the mounted folder, where ".." may lead out of it.
class UnmountedFolder final : public Folder {
 public:
  UnmountedFolder(const Path& path, Runtime& runtime)
      : as_typed_(path),
        absolute_(std::filesystem::absolute(path.empty() ? "." : path)),
        runtime_(runtime.shared_from_this()) {}

  std::string Describe(const std::string& name) const override {
    return as_typed_.empty() && name.empty() ? "." : JoinPath(as_typed_, name);
  }

  std::vector<FolderEntry> List(const std::string& name) const override {
    std::vector<FolderEntry> entries;
    for (const std::string& child : NamesIn(Resolve(name).path, Describe(name))) {
      entries.push_back(FindEntry(JoinPath(name, child)).value_or(FolderEntry()));
      entries.back().name = child;
    }
    return entries;
  }

 private:
  struct Inode {
    Path path;  // Of its inode.
    std::optional<ShrunkFile> shrunk;
    Path packs;
  };

  Inode Resolve(const std::string& name) const {
    const std::optional<PlaceInShrunkFolder> place = FindUnmounted(absolute_ / name);
    if (!place) return {absolute_ / name};
    const std::optional<std::string> key = HeldFile::KeyAt(place->beneath());
    if (!key) return {place->beneath()};
    const HeldFile held(place->folder, *key);
    const std::optional<ShrunkFile> shrunk = held.Read();
    return {shrunk ? held.empty_inode() : held.plain_inode(), shrunk,
            place->folder.parent_path().parent_path() / "packs"};
  }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    const Inode found = Resolve(name);
    std::optional<FolderEntry> entry = LocalFolder(found.path.parent_path(), *runtime_)->Find(found.path.filename());
    if (!entry) return entry;
    entry->name = name;
    if (!found.shrunk) return entry;
    entry->size = found.shrunk->size;
    entry->attributes.modified = entry->stamp->modified = found.shrunk->modified;
    return entry;
  }

  SourcePtr OpenFile(const std::string& name) const override {
    const Inode found = Resolve(name);
    if (!found.shrunk && !LinkStatus(found.path)) throw SystemError(Describe(name), "open it", ENOENT);
    const SourcePtr content = found.shrunk
                                  ? OpenPacked(found)
                                  : LocalFolder(found.path.parent_path(), *runtime_)->Open(found.path.filename());
    return Relabelled(content, Describe(name), FindEntry(name).value().attributes);
  }

  SourcePtr OpenPacked(const Inode& found) const {
    const std::string name = Hex(found.shrunk->sha256) + ".tmpack";
    const pack::Pack pack = pack::OpenPack(LocalFolder(found.packs, *runtime_), name, {}, *runtime_);
    const std::vector<pack::Manifest::File>& files = pack.family->root().manifest().files;
    if (files.size() == 1 && files.front().sha256 == found.shrunk->sha256) return pack.files->Open(files.front().path);
    throw Error(kCorrupt, (found.packs / name).native(), "it holds something else than its name says",
                "restore it from another copy of the store");
  }

  const std::string as_typed_;
  const Path absolute_;
  const RuntimePtr runtime_;
};

}  // namespace

std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime) {
  const std::optional<PlaceInShrunkFolder> place = FindUnmounted(source);
  if (!place) return std::nullopt;
  const std::optional<struct stat> status = LinkStatus(place->beneath());
  if (!status) throw SystemError(source.native(), "open it", ENOENT);
  if (S_ISDIR(status->st_mode)) return Place{std::make_shared<UnmountedFolder>(source, runtime)};
  return Place{std::make_shared<UnmountedFolder>(source.parent_path(), runtime), source.filename()};
}

}  // namespace tensormount::store
