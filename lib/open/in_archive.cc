#include "open/in_archive.h"

#include <map>

#include "base/wording.h"
#include "formats/format.h"
#include "open/choose.h"
#include "open/place.h"
#include "open/salvaged_file.h"

namespace tensormount {
namespace {

void FindModelFolders(const FolderPtr& archive, const std::string& path, Runtime& runtime,
                      std::map<FolderContents, std::vector<std::string>>& found) {
  const FolderPtr folder = archive->Subfolder(path);
  const FolderContents contents = IsHubRepository(*folder) ? FolderContents::kModel : ClassifyFolder(folder, runtime);
  found[contents].push_back(path);
  if (contents == FolderContents::kModel) return;
  for (const FolderEntry& entry : folder->List("")) {
    if (entry.is_folder && !entry.name.starts_with('.'))
      FindModelFolders(archive, JoinPath(path, entry.name), runtime, found);
  }
}

}  // namespace

FolderPtr OpenArchive(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  if (name.empty()) return nullptr;
  const SourcePtr file = folder->Open(name);
  const Format* format = Identify(Probe(file));
  if (format == nullptr || format->as_folder == nullptr) return nullptr;
  RequireNotSalvaged(*folder, name);
  return format->as_folder({folder, name, file, runtime});
}

FolderPtr FindModelFolder(const FolderPtr& archive, Runtime& runtime) {
  std::map<FolderContents, std::vector<std::string>> all;
  FindModelFolders(archive, "", runtime, all);
  const std::vector<std::string>& found =
      all[all.contains(FolderContents::kModel) ? FolderContents::kModel : FolderContents::kSideFiles];
  if (found.size() > 1) throw SeveralModels(*archive, found);
  if (found.size() == 1) return EnterSnapshot(archive->Subfolder(found.front()));
  // No model was found, but the search above ignored any file that failed to open. Open every file again, so that the
  // user sees such an error instead of "no model".
  for (const FolderEntry& entry : archive->Walk()) {
    if (!entry.is_folder) archive->Open(entry.name);
  }
  throw Error(kUnsupported, archive->Describe(""), "this archive holds no model in any format that tensormount reads",
              {"check that it has the weights; ", Term::kHelpCommand, " lists the formats"});
}

}  // namespace tensormount
