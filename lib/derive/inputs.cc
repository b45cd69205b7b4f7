#include "derive/inputs.h"

#include "open/open.h"
#include "source/local.h"

namespace tensormount::derive {

Model OpenInput(const std::string& source, Model& user, Runtime& runtime, const std::vector<std::string>& preferred) {
  Place place = LocateWhole(source, {}, runtime);
  for (const std::string& name : preferred) {
    if (place.file.empty() && place.folder->Find(name)) place.file = name;
  }
  const OpenedPtr opened = OpenModel(std::move(place), {}, runtime);
  const Model& model = opened->model(Need::kEveryWeight);
  std::ranges::copy(opened->provenance().files, std::back_inserter(user.inputs));
  std::ranges::copy(opened->provenance().checks, std::back_inserter(user.checks));
  std::ranges::copy(model.checks, std::back_inserter(user.checks));
  return model;
}

SourcePtr OpenInputFile(const Path& path, Model& user, Runtime& runtime) {
  return user.inputs.emplace_back(ModelFile::Of(LocalFolder(path.parent_path(), runtime)->Open(path.filename())))
      .stored;
}

}  // namespace tensormount::derive
