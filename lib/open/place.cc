#include "open/place.h"

#include <fmt/core.h>

#include "base/text.h"
#include "remote/remote.h"
#include "remote/url.h"
#include "source/local.h"

namespace tensormount {
namespace {

Place AsTyped(const std::string& source, Runtime& runtime) {
  if (remote::IsUrl(source)) {
    auto [folder, file] = remote::OpenUrl(source, runtime);
    return {std::move(folder), std::move(file)};
  }
  const Path path(source);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw SystemError(source, "open it");
  if (S_ISDIR(status.st_mode)) return {LocalFolder(path, runtime)};
  return {LocalFolder(path.parent_path(), runtime), path.filename()};
}

}  // namespace

FolderPtr EnterSnapshot(const FolderPtr& folder) {
  if (folder->is_remote()) return folder;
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

FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime) {
  if (options.shards.empty() || place.pack) return place.folder;
  const std::string& shards = options.shards;
  return remote::IsUrl(shards) ? remote::OpenUrl(shards.ends_with('/') ? shards : shards + "/", runtime).folder
                               : LocalFolder(shards, runtime);
}

namespace {

void Descend(Place& place, const std::string& subpath) {
  const std::optional<FolderEntry> entry = place.folder->Find(subpath);
  // A server may know nothing of folders.
  if (!entry && !place.folder->is_remote()) {
    throw Error(place.folder->Describe(subpath), "there is no such model", "check -o model=");
  }
  const bool is_folder = !entry || entry->is_folder;
  place.file = is_folder ? "" : Path(subpath).filename();
  place.folder = is_folder ? EnterSnapshot(place.folder->Subfolder(subpath))
                           : place.folder->Subfolder(Path(subpath).parent_path());
}

}  // namespace

Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  Place place = AsTyped(source, runtime);
  if (place.file.empty()) place.folder = EnterSnapshot(place.folder);
  EnterPack(place, options, runtime);
  if (options.model.empty()) return place;
  if (!place.file.empty()) {
    throw UsageError(remote::Redacted(source), "-o model= chooses within a folder or pack, and this is a file",
                     "leave it out");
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
  const FolderPtr shards = ShardsFolder(place, options, runtime);
  place.pack = pack::OpenPack(place.folder->Open(first), first, *shards, options.salvage, runtime);
  place.pack_attributes = place.folder->Find(first).value_or(FolderEntry()).attributes;
  place.folder = place.pack->files;
  place.file.clear();
  return true;
}

}  // namespace tensormount
