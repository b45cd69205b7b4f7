#include "derive/inputs.h"

#include "open/open.h"
#include "source/local.h"

namespace tensormount::derive {

Model OpenInput(const std::string& source, Model& user, Runtime& runtime, const std::vector<std::string>& preferred) {
  Place place = LocateWhole(source, {}, runtime);
  for (const std::string& name : preferred) {
    if (place.file.empty() && place.folder->Find(name)) place.file = name;
  }
  const OpenedPtr opened = OpenModel(std::move(place), {.is_for_pass = true}, runtime);
  const Model& model = opened->model(Need::kEveryWeight);
  std::ranges::copy(opened->provenance().files, std::back_inserter(user.inputs));
  std::ranges::copy(opened->provenance().checks, std::back_inserter(user.checks));
  std::ranges::copy(model.checks, std::back_inserter(user.checks));
  return model;
}

SourcePtr FindInFolder(const std::string& source, const std::vector<std::string>& paths, Runtime& runtime) {
  const Place place = LocateWhole(source, {}, runtime);
  const auto found =
      std::ranges::find_if(paths, [&](const std::string& path) { return place.folder->Find(path).has_value(); });
  return found == paths.end() ? nullptr : place.folder->Open(*found);
}

SourcePtr OpenInputFile(const Path& path, Model& user, Runtime& runtime) {
  return user.inputs.emplace_back(ModelFile::Of(LocalFolder(path.parent_path(), runtime)->Open(path.filename())))
      .stored;
}

}  // namespace tensormount::derive
