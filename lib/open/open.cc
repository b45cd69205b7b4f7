#include "open/open.h"

#include <fmt/core.h>

#include "base/log.h"
#include "base/text.h"
#include "formats/format.h"
#include "open/candidates.h"
#include "source/local.h"

namespace tensormount {
namespace {

// A folder, or one file in it.
struct Place {
  FolderPtr folder;
  std::string file;
};

Place Locate(const std::string& source, Runtime& runtime) {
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

Place Descend(const FolderPtr& folder, const std::string& subpath) {
  const std::optional<FolderEntry> entry = folder->Find(subpath);
  if (!entry) throw Error(folder->Describe(subpath), "there is no such model", "check -o model=");
  if (entry->is_folder) return {EnterSnapshot(folder->Subfolder(subpath))};
  return {folder->Subfolder(Path(subpath).parent_path()), Path(subpath).filename()};
}

// Wrappers nest, and in any order: module._orig_mod.weight.
void StripPrefixes(const std::vector<std::string>& prefixes, std::string& name) {
  for (;;) {
    const auto prefix =
        std::ranges::find_if(prefixes, [&](const std::string& one) { return !one.empty() && name.starts_with(one); });
    if (prefix == prefixes.end()) return;
    name.erase(0, prefix->size());
  }
}

}  // namespace

Model OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  Place place = Locate(source, runtime);
  if (place.file.empty()) place.folder = EnterSnapshot(place.folder);
  if (!options.model.empty()) {
    if (!place.file.empty()) {
      throw UsageError(source, "-o model= chooses within a folder, and this is a file", "leave it out");
    }
    place = Descend(place.folder, options.model);
  }
  const std::string name =
      place.file.empty() ? ChooseModel(place.folder, runtime) : LeaderOf(place.folder, place.file, runtime);

  const SourcePtr stored = place.folder->Open(name);
  RequireFormat(Probe(stored));  // Before the pass over a compressed file.
  Model model =
      ReadModel({options.shards.empty() ? place.folder : LocalFolder(options.shards, runtime), name, stored, runtime});
  model.attributes = place.folder->Find(name).value_or(FolderEntry()).attributes;
  for (Tensor& tensor : model.tensors) StripPrefixes(options.strip_prefixes, tensor.name);
  for (Skipped& skipped : model.skipped) StripPrefixes(options.strip_prefixes, skipped.name);
  return model;
}

void WarnOfSkipped(const Model& model) {
  if (model.skipped.empty()) return;
  const auto damaged = std::ranges::find_if(model.skipped, &Skipped::is_damage);
  const Skipped& example = damaged != model.skipped.end() ? *damaged : model.skipped.front();
  LogWarning(fmt::format("{}: skipped {} ({}: {}); `tensormount info` and index.json list them",
                         model.files.front().name, Counted(model.skipped.size(), "item"), Quoted(example.name),
                         example.reason));
}

}  // namespace tensormount
