#include "open/place.h"

#include <fmt/core.h>

#include "base/text.h"
#include "source/local.h"

namespace tensormount {
namespace {

Place AsTyped(const std::string& source, Runtime& runtime) {
  const Path path(source);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw SystemError(source, "open it");
  if (S_ISDIR(status.st_mode)) return {LocalFolder(path, runtime)};
  return {LocalFolder(path.parent_path(), runtime), path.filename()};
}

// models--org--name holds a snapshot for each revision that was downloaded.
FolderPtr EnterSnapshot(const FolderPtr& folder) {
  const std::optional<FolderEntry> snapshots = folder->Find("snapshots");
  if (!snapshots || !snapshots->is_folder || !(folder->Find("refs") || folder->Find("blobs"))) return folder;
  if (folder->Find("refs/main")) {
    const Bytes text = folder->Open("refs/main")->Head(256);
    return folder->Subfolder("snapshots/" + std::string(text.text().substr(0, text.text().find_first_of(" \r\n"))));
  }
  const std::vector<FolderEntry> revisions = folder->List("snapshots");
  if (revisions.size() == 1) return folder->Subfolder("snapshots/" + revisions.front().name);
  throw Error(folder->Describe(""), fmt::format("it has {} and no refs/main", Counted(revisions.size(), "snapshot")),
              "name one of the folders under snapshots/");
}

void Descend(Place& place, const std::string& subpath) {
  const std::optional<FolderEntry> entry = place.folder->Find(subpath);
  if (!entry) throw Error(place.folder->Describe(subpath), "there is no such model", "check -o model=");
  place.file = entry->is_folder ? "" : Path(subpath).filename();
  place.folder = entry->is_folder ? EnterSnapshot(place.folder->Subfolder(subpath))
                                  : place.folder->Subfolder(Path(subpath).parent_path());
}

}  // namespace

Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  Place place = AsTyped(source, runtime);
  if (place.file.empty()) place.folder = EnterSnapshot(place.folder);
  EnterPack(place, options, runtime);
  if (options.model.empty()) return place;
  if (!place.file.empty()) {
    throw UsageError(source, "-o model= chooses within a folder or pack, and this is a file", "leave it out");
  }
  Descend(place, options.model);
  EnterPack(place, options, runtime);
  return place;
}

bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime) {
  if (place.file.empty() || place.pack) return false;
  const SourcePtr file = place.folder->Open(place.file);
  if (!pack::IsPack(*file)) return false;
  const std::string first = pack::FirstShardOf(*file, place.file);
  const FolderPtr shards = options.shards.empty() ? place.folder : LocalFolder(options.shards, runtime);
  place.pack = pack::OpenPack(place.folder->Open(first), first, *shards, options.salvage, runtime);
  place.pack_attributes = place.folder->Find(first).value_or(FolderEntry()).attributes;
  place.folder = place.pack->files;
  place.file.clear();
  return true;
}

}  // namespace tensormount
