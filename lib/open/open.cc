#include "open/open.h"

#include <fmt/core.h>

#include "base/log.h"
#include "base/text.h"
#include "formats/format.h"
#include "open/candidates.h"
#include "open/place.h"
#include "source/listed_folder.h"

namespace tensormount {
namespace {

// Wrappers nest, and in any order: module._orig_mod.weight.
void StripPrefixes(const std::vector<std::string>& prefixes, std::string& name) {
  for (;;) {
    const auto prefix =
        std::ranges::find_if(prefixes, [&](const std::string& one) { return !one.empty() && name.starts_with(one); });
    if (prefix == prefixes.end()) return;
    name.erase(0, prefix->size());
  }
}

Model ReadFile(const Place& place, const std::string& name, const OpenOptions& options, Runtime& runtime) {
  Model model = ReadModel({ShardsFolder(place, options, runtime), name, place.folder->Open(name), runtime});
  model.folder = place.folder;
  model.attributes = place.folder->Find(name).value_or(FolderEntry()).attributes;
  for (const ModelFile& file : model.files) model.attributes.LimitTo(file.stored->attributes());
  for (Tensor& tensor : model.tensors) StripPrefixes(options.strip_prefixes, tensor.name);
  for (Skipped& skipped : model.skipped) StripPrefixes(options.strip_prefixes, skipped.name);
  return model;
}

bool CanList(const Folder& folder) {
  try {
    folder.List("");
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string ChooseFile(const Place& place, Runtime& runtime) {
  return place.file.empty() ? ChooseModel(place.folder, runtime) : LeaderOf(place.folder, place.file, runtime);
}

// Whatever becomes of the model inside, the files must stay within reach.
Model ReadPacked(const Place& place, const OpenOptions& options, Runtime& runtime) {
  Model model;
  try {
    model = ReadFile(place, ChooseFile(place, runtime), options, runtime);
  } catch (const Error&) {
    model = {.format = "none", .failure = std::current_exception()};
  }
  model.files = place.pack->shards;
  model.originals = place.pack->files;
  model.origin = Model::Origin::kPack;
  model.attributes = place.pack_attributes;
  for (const ModelFile& file : model.files) model.attributes.LimitTo(file.stored->attributes());
  model.checks.insert(model.checks.end(), place.pack->checks.begin(), place.pack->checks.end());
  return model;
}

}  // namespace

Model OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  return OpenModel(Locate(source, options, runtime), options, runtime);
}

Model OpenModel(Place place, const OpenOptions& options, Runtime& runtime) {
  const bool is_whole_folder = place.file.empty();
  if (!place.pack) place.file = ChooseFile(place, runtime);
  EnterPack(place, options, runtime);
  if (place.pack) return ReadPacked(place, options, runtime);
  Model model = ReadFile(place, place.file, options, runtime);
  if (place.folder->is_remote()) {
    model.originals =
        is_whole_folder && CanList(*place.folder) ? place.folder : FolderOfFiles(model.files, *place.folder);
    model.origin = Model::Origin::kServer;
  }
  return model;
}

FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside) {
  const auto folder = std::make_shared<ListedFolder>(beside.Describe(""));
  std::string prefix = beside.Describe("x");
  prefix.pop_back();
  for (const ModelFile& file : files) {
    const std::string path = file.name.starts_with(prefix) ? file.name.substr(prefix.size()) : "";
    folder->AddFile(IsContainedPath(path) && beside.Find(path) ? path : Path(file.name).filename().string(), file.size,
                    [stored = file.stored] { return stored; });
  }
  return folder;
}

void WarnOfSkipped(const Model& model) {
  if (model.failure) LogWarning("only files/ is served: " + model.FailureText());
  if (model.skipped.empty()) return;
  const auto damaged = std::ranges::find_if(model.skipped, &Skipped::is_damage);
  const Skipped& example = damaged != model.skipped.end() ? *damaged : model.skipped.front();
  LogWarning(fmt::format("{}: skipped {} ({}: {}); `tensormount info` and index.json list them",
                         model.files.front().name, Counted(model.skipped.size(), "item"), Quoted(example.name),
                         example.reason));
}

}  // namespace tensormount
