#include "ops/pack_bases.h"

#include "open/open.h"
#include "open/other_steps.h"
#include "open/plain_bases.h"
#include "open/published.h"
#include "ops/find_tensors.h"
#include "ops/originals.h"
#include "ops/plain_base_rules.h"
#include "pack/read/plain_base.h"
#include "remote/url.h"
#include "source/local.h"

namespace tensormount {
namespace {

// Lists the files of `place`, which the user named as a delta base. A downloaded folder often has the same weights in
// several formats, but a later reader of the pack may have only the default format. So for a folder, lists only the
// files of the model that tensormount opens by default. If no model opens, lists every file.
Originals FilesOfBase(const Place& place, Runtime& runtime) {
  const Exclusion none = ExcludeGlobs({});
  if (!place.file.empty()) return ListOriginals(place, {}, none, runtime);
  try {
    return ListOriginals({FolderOfFiles(OpenModel(place, {}, runtime)->provenance().files, *place.folder)}, {}, none,
                         runtime);
  } catch (const Error& failure) {
    failure.RethrowUnless(kProblemWithFile);
    return ListOriginals(place, {}, none, runtime);
  }
}

Digest HashAndCheck(const Source& file, const FolderEntry& entry, const Runtime& runtime, Job& job) {
  const std::optional<PublishedHash> published = HashToCheck(entry, runtime);
  // For a remote file, trust the hash in the server's listing rather than downloading the file just to hash it.
  if (entry.sha256 && entry.disk_path.empty()) return *entry.sha256;
  const Digest sha256 = job.Sha256Of(file);
  if (published) published->Check(file, sha256, job);
  return sha256;
}

void AddPlainBases(const std::string& source, const Place& place, std::span<const pack::FileToPack> packed,
                   std::vector<pack::PlainBase>& bases, Runtime& runtime) {
  const Originals originals = FilesOfBase(place, runtime);
  std::vector<pack::FileToPack> files = OpenAll(*originals.folder, originals.entries);
  FindTensors(originals.folder->Describe(""), files, *runtime.StartQuiet());
  std::erase_if(files, [](const pack::FileToPack& file) { return file.tensors.empty(); });
  if (files.empty() || place.archive) {
    throw Error(kUsage, remote::Redacted(source), "this base holds no tensors that can be read in place",
                "name a model file, a model's folder or a pack; if it is compressed or "
                "in an archive, unpack or pack it first");
  }
  Job quiet{{.stop = runtime.options.stop}};
  PlainBaseRules rules(quiet);
  for (pack::FileToPack& file : files) {
    rules.RequireLastingBase(*file.content);
    const FolderEntry entry = originals.folder->Find(file.path).value();
    const auto is_same = [&](const pack::FileToPack& own) { return rules.MayBeSameFile(*file.content, *own.content); };
    if (std::ranges::any_of(packed, is_same)) continue;
    const auto take_sha256 = [content = file.content, entry, &runtime](Job& job) {
      return HashAndCheck(*content, entry, runtime, job);
    };
    bases.push_back({std::move(file), DescribePlainBase(source, *originals.folder, entry), take_sha256});
  }
}

// Whether a reader will find `wanted` outside the store (the directory where `shrink` keeps compressed files). A copy
// in the store is unreliable: it leaves the store when the user runs `restore` on its folder.
bool IsFoundWithoutStore(const pack::Manifest::BaseFile& wanted, const FolderPtr& beside, Runtime& runtime) {
  const SourcePtr found = PlainBaseFinder(runtime)(wanted, {&beside, 1}, pack::SearchScope::kEverywhere).found;
  return found && (!found->disk_path().empty() || pack::IsOnHub(wanted));
}

bool IsNear(const Path& base, const Path& destination) {
  std::vector<Path> folders = FoldersOfOtherSteps(destination);
  folders.push_back(destination.parent_path());
  return std::ranges::any_of(folders, [&](const Path& folder) {
    std::error_code not_there;
    return std::filesystem::equivalent(base, folder / base.filename(), not_there);
  });
}

}  // namespace

pack::Bases OpenBases(std::span<const std::string> sources, const OpenOptions& open,
                      std::span<const pack::FileToPack> packed, Runtime& runtime) {
  pack::Bases bases{.find_tensors = [&runtime](const FolderPtr& base) {
    std::vector<pack::FileToPack> files = OpenAll(*base, base->Walk());
    FindTensors(base->Describe(""), files, *runtime.StartQuiet());
    return files;
  }};
  for (const std::string& source : sources) {
    const Place place = Locate(source, {.bases = open.bases}, runtime);
    if (place.pack) {
      bases.packs.push_back(*place.pack);
    } else {
      AddPlainBases(source, place, packed, bases.plain, runtime);
    }
  }
  return bases;
}

std::vector<std::string> BasesElsewhere(const pack::Pack& written, const Path& destination, Runtime& runtime) {
  const FolderPtr beside = LocalFolder(destination.parent_path(), runtime);
  std::vector<std::string> names;
  for (const pack::FoundBase& base : written.BaseFiles()) {
    const bool is_found =
        base.plain ? IsFoundWithoutStore(base.record, beside, runtime) : IsNear(base.place, destination);
    if (!is_found && std::ranges::count(names, base.place) == 0) names.push_back(base.place);
  }
  return names;
}

}  // namespace tensormount
