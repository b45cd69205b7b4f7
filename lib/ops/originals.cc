#include "ops/originals.h"

#include "base/text.h"
#include "formats/format.h"
#include "open/open.h"

namespace tensormount {
namespace {

// Returns all the files of the model that `place.file` belongs to. Some of its shards may be in another folder.
FolderPtr FilesOfModel(const Place& place, const OpenOptions& options, Runtime& runtime) {
  const SourcePtr file = place.folder->Open(place.file);
  std::vector<ModelFile> files = {{file->name(), file->size(), file}};
  try {
    // Open the file without telling OpenModel about any enclosing pack (`place.pack`). Otherwise `provenance().files`
    // would list the pack's shards, and not the model's own files.
    files = OpenModel(Place{place.folder, place.file}, OptionsWithin(place, options), runtime)->provenance().files;
  } catch (const Error& failure) {
    failure.RethrowUnless({kUnsupported, kSeveralModels});
    if (const Format* format = Identify(Probe(file)); format != nullptr && !format->holds_other_data()) throw;
  }
  return FolderOfFiles(files, *place.folder);
}

}  // namespace

Exclusion ExcludeGlobs(std::vector<std::string> globs) {
  return [globs = std::move(globs)](const FolderEntry& entry) {
    const std::string last = Path(entry.name).filename();
    return std::ranges::any_of(
        globs, [&](const std::string& glob) { return MatchesGlob(glob, entry.name) || MatchesGlob(glob, last); });
  };
}

Originals ListOriginals(const Place& place, const OpenOptions& options, const Exclusion& is_excluded,
                        Runtime& runtime) {
  Originals originals{place.file.empty() ? place.folder : FilesOfModel(place, options, runtime)};
  originals.entries = originals.folder->Walk([&](const FolderEntry& entry) {
    if (!entry.is_special && !is_excluded(entry)) return true;
    originals.left_out.push_back(entry);
    return false;
  });
  std::ranges::sort(originals.left_out, {}, &FolderEntry::name);
  return originals;
}

}  // namespace tensormount
