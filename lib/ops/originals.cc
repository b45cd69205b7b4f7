#include "ops/originals.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "formats/format.h"
#include "open/place.h"

namespace tensormount {
namespace {

// A file of a set brings the others, which may lie in another folder.
FolderPtr FilesOfModel(const Place& place, const OpenOptions& options, Runtime& runtime) {
  const SourcePtr file = place.folder->Open(place.file);
  std::vector<ModelFile> files = {{file->name(), file->size(), file}};
  try {
    // Inside a pack, the model's own files are wanted and not the pack's.
    files = OpenModel(Place{place.folder, place.file}, options, runtime).files;
  } catch (const Error&) {
    if (Identify(Probe(file)) != nullptr) throw;
  }
  return FolderOfFiles(files, *place.folder);
}

std::optional<uint64_t> FirstDifference(const Source& packed, const Source& original, Job& job) {
  std::optional<uint64_t> first;
  job.Map(original, 4 * kMiB, [&](Extent extent, const Bytes& expected) -> OrderedStep {
    const Bytes found = packed.Read(extent, job.read);
    const uint64_t same = found.text() == expected.text()
                              ? extent.size
                              : std::ranges::mismatch(found.span(), expected.span()).in1 - found.span().begin();
    return [&first, extent, same] {
      if (!first && same < extent.size) first = extent.offset + same;
    };
  });
  return first;
}

std::string Compare(const Source& packed, const Source& original, Job& job) {
  if (packed.size() != original.size()) {
    return fmt::format("has {} bytes, and the pack's copy {}", original.size(), packed.size());
  }
  try {
    const std::optional<uint64_t> offset = FirstDifference(packed, original, job);
    return offset ? fmt::format("differs from the pack's copy at byte {}", *offset) : "";
  } catch (const CheckError&) {
    return "cannot be compared, since the pack's copy is damaged";
  }
}

}  // namespace

Originals ListOriginals(const std::string& source, const OpenOptions& options, const std::vector<std::string>& excluded,
                        Runtime& runtime) {
  const Place place = Locate(source, options, runtime);
  const FolderPtr folder = place.file.empty() ? place.folder : FilesOfModel(place, options, runtime);
  return {folder, folder->Walk([&](const FolderEntry& entry) {
            const std::string last = Path(entry.name).filename();
            if (entry.is_folder && MatchesGlob(".*.partial", last)) return false;  // Our own unfinished output.
            return std::ranges::none_of(excluded, [&](const std::string& glob) {
              return MatchesGlob(glob, entry.name) || MatchesGlob(glob, last);
            });
          })};
}

std::vector<Damage> CompareWithOriginals(const Folder& packed, const Originals& originals, Job& job) {
  std::set<std::string> only_packed;
  for (const FolderEntry& entry : packed.Walk()) {
    if (!entry.is_folder) only_packed.insert(entry.name);
  }
  std::vector<Damage> found;
  const auto report = [&](const std::string& path, std::string_view what) {
    if (!what.empty()) {
      found.push_back({Printable(fmt::format("{} {}", originals.folder->Describe(path), what)), {}, {path}});
    }
  };
  for (const FolderEntry& entry : originals.entries) job.total_bytes += entry.is_folder ? 0 : entry.size;
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) continue;
    report(entry.name, only_packed.erase(entry.name) == 0
                           ? "is not in the pack"
                           : Compare(*packed.Open(entry.name), *originals.folder->Open(entry.name), job));
  }
  for (const std::string& path : only_packed) report(path, "is only in the pack");
  return found;
}

}  // namespace tensormount
