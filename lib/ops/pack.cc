#include "ops/pack.h"

#include <map>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/safetensors/safetensors.h"
#include "formats/writer.h"
#include "open/published.h"
#include "ops/dependents.h"
#include "ops/find_tensors.h"
#include "ops/originals.h"
#include "ops/pack_bases.h"
#include "ops/pack_output.h"
#include "ops/plain_base_rules.h"
#include "remote/url.h"
#include "source/compose.h"
#include "source/listed_folder.h"

namespace tensormount {
namespace {

using pack::FileToPack;

void RequireSameListing(const Originals& before, const Originals& after) {
  const auto same = [](const FolderEntry& a, const FolderEntry& b) {
    return a.name == b.name && a.is_folder == b.is_folder && (a.is_folder || a.SizeAndTime() == b.SizeAndTime());
  };
  const auto [was, is] = std::ranges::mismatch(before.entries, after.entries, same);
  if (was == before.entries.end() && is == after.entries.end()) return;
  const bool is_new = was == before.entries.end() || (is != after.entries.end() && is->name < was->name);
  throw Error(kTemporary, before.folder->Describe((is_new ? is : was)->name), "it changed while it was being packed",
              "pack it again once it is complete");
}

std::vector<pack::Manifest::Folder> FoldersOf(const Originals& originals) {
  std::vector<pack::Manifest::Folder> folders;
  if (!originals.folder->is_remote())
    folders.push_back({"", originals.folder->Find(".").value_or(FolderEntry()).stamp});
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) folders.push_back({entry.name, entry.stamp});
  }
  return folders;
}

// Throws if a checkpoint's files come from different saves. The check relies on file times, and cannot be made once the
// files are in a pack, so it is made before packing.
void RequireNoMixedSaves(const Originals& originals, const Runtime& runtime) {
  std::map<Path, std::vector<FolderEntry>> by_folder;
  for (FolderEntry entry : originals.entries) {
    const Path path = std::exchange(entry.name, Path(entry.name).filename());
    if (!entry.is_folder && !entry.disk_path.empty()) by_folder[path.parent_path()].push_back(std::move(entry));
  }
  for (const auto& [path, files] : by_folder) {
    if (const std::optional<Checkpoint> checkpoint = Checkpoint::Among(originals.folder->Subfolder(path), files))
      checkpoint->RequireOneSave(runtime);
  }
}

bool IsSamePlace(const Path& a, const Path& b) {
  if (a.empty()) return false;
  std::error_code unreachable;
  const Path resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(a), unreachable);
  return !unreachable && resolved == std::filesystem::weakly_canonical(std::filesystem::absolute(b), unreachable);
}

// When a pack is rewritten in place, returns the old pack's shards that may be overwritten. Returns an empty set if the
// old pack is still needed: the new pack either omits some of the old files, or uses the old pack as a delta base.
std::set<FileId> ReplaceableShards(const Place& place, const Originals& originals,
                                   const std::vector<pack::Pack>& bases) {
  const auto is_file = [](const FolderEntry& entry) { return !entry.is_folder; };
  if (std::ranges::count_if(originals.entries, is_file) != std::ssize(place.pack->manifest().files)) return {};
  for (const pack::Pack& base : bases) {
    if (base.Includes(*place.pack)) return {};
  }
  return ShardIdsOf(*place.pack);
}

// Stops delta chains from growing when a new pack replaces `old`. No new chunk may have a deeper chain than the same
// bytes had in `old`. Other packs may store deltas on top of these chunks, so any extra depth could push those packs
// over the format's depth limit.
void KeepChainDepths(const pack::Pack& old, std::vector<FileToPack>& files) {
  std::map<std::string_view, uint32_t> positions;
  for (uint32_t index = 0; index < old.manifest().files.size(); ++index)
    positions[old.manifest().files[index].path] = index;
  for (FileToPack& file : files) {
    if (const auto found = positions.find(file.path); found != positions.end())
      file.max_depth = [&old, index = found->second](Extent extent) { return old.LowestDepth(index, extent); };
  }
}

Attributes MostPrivateAttributes(const Place& place, const Originals& originals, const std::vector<FileToPack>& files) {
  Attributes attributes = place.pack_attributes;
  if (place.file.empty() && !place.folder->is_remote()) {
    attributes.LimitTo(place.whole()->Find(".").value_or(FolderEntry()).attributes);
  }
  for (const FolderEntry& entry : originals.entries) attributes.LimitTo(entry.attributes);
  for (const FileToPack& file : files) attributes.LimitTo(file.content->attributes());
  return attributes;
}

std::vector<std::string> LeftOut(const Place& place, const Originals& originals) {
  std::vector<std::string> names;
  for (const FolderEntry& entry : originals.left_out) {
    if (entry.is_special) names.push_back(originals.folder->Describe(entry.name));
  }
  for (const FolderEntry& revision :
       place.repository ? place.repository->List("snapshots") : std::vector<FolderEntry>()) {
    const std::string name = place.repository->Describe("snapshots/" + revision.name);
    if (name != place.folder->Describe("")) names.push_back(name);
  }
  return names;
}

void RequireNoPasses(const std::string& name, const OpenOptions& open) {
  if (open.passes.empty()) return;
  throw Error(kUsage, name, "a pack holds files as they are, so tensors cannot be chosen or renamed",
              "convert it first, and pack that");
}

void RequireSafetensorsCanHold(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : tensors) {
    const std::string why_unsupported =
        names.insert(tensor.name).second ? kSafetensorsWriter.why_unsupported(tensor) : "the name is used twice";
    if (!why_unsupported.empty())
      throw Error(kUsage, "tensor " + Quoted(tensor.name), "safetensors cannot hold it: " + why_unsupported,
                  "change that, or leave it out");
  }
  std::set<std::string_view> keys;
  for (const MetadataEntry& entry : metadata) {
    if (!keys.insert(entry.key).second || !kSafetensorsWriter.holds(entry))
      throw Error(kUsage, "metadata " + Quoted(entry.key), "it is given twice, or is not UTF-8",
                  "change that, or leave it out");
  }
}

// Packs the files that `locate` finds. `locate` is called again at the end, to check that no file was added or removed
// during packing.
PackReport PackPlace(const std::function<Place()>& locate, const OpenOptions& open, const PackOptions& options,
                     Destination destination, Runtime& runtime, Job& job) {
  // The destination may be inside the source folder, so exclude the staging directory.
  const Path staging = StagedOutput::StagingFor(destination.path);
  const auto is_excluded = [&, by_glob = ExcludeGlobs(options.excluded)](const FolderEntry& entry) {
    if (!entry.is_folder || Path(entry.name).filename() != staging.filename()) return by_glob(entry);
    const std::optional<struct stat> status = LinkStatus(staging);
    return (status && entry.id == FileId::Of(*status)) || by_glob(entry);
  };
  const Place place = locate();
  const Originals originals = ListOriginals(place, open, is_excluded, runtime);
  const std::string shown = originals.folder->Describe("");
  const bool is_in_place = place.pack && IsSamePlace(place.pack->disk_path(), destination.path);
  const uint32_t usual_parity = is_in_place ? place.pack->manifest().parity : 0;
  std::vector<FileToPack> files = OpenAll(*originals.folder, originals.entries);
  pack::Bases bases = OpenBases(options.bases, open, files, runtime);
  pack::PackRequest request{std::move(files),
                            FoldersOf(originals),
                            std::move(bases),
                            options.shard_size,
                            options.parity.value_or(usual_parity),
                            options.smallest ? pack::Goal::kSmallest : pack::Goal::kFast};
  if (request.files.empty()) {
    throw Error(kAbsent, shown, "there are no files to pack", {"check the path and ", Term::kExcludeOption});
  }
  RequireNoMixedSaves(originals, runtime);
  PackReport report{.files = request.files.size(), .left_out = LeftOut(place, originals)};
  for (const FileToPack& file : request.files) report.total.original += file.link ? 0 : file.content->size();

  destination.attributes.LimitTo(MostPrivateAttributes(place, originals, request.files));
  if (is_in_place) destination.copied_whole = ReplaceableShards(place, originals, request.bases.packs);
  if (is_in_place && options.bases.empty()) KeepChainDepths(*place.pack, request.files);
  const StagedOutput output(destination, runtime, EarlierShards(destination, runtime));
  FindTensors(shown, request.files, runtime);
  job.total_bytes += report.total.original;
  const pack::Written written = pack::WritePack(request, output, runtime, job);
  const pack::Pack read_back = ReadBack(output, request.bases, runtime, job);
  for (const FileToPack& file : request.files) {
    if (read_back.files->Open(file.path)->size() != file.content->size())
      throw std::logic_error("a packed file has the wrong size");
  }
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) continue;
    const Digest packed = read_back.files->Find(entry.name).value().sha256.value();
    if (place.pack && entry.sha256.value_or(packed) != packed) {
      throw Error(kCorrupt, originals.folder->Describe(entry.name), "it does not have its recorded SHA-256",
                  "restore the pack and its bases from another copy");
    }
    if (const std::optional<PublishedHash> listed = place.pack ? std::nullopt : HashToCheck(entry, runtime))
      listed->Check(*originals.folder->Open(entry.name), packed, job);
  }
  std::map<std::string, SourcePtr> new_shards;
  for (const ModelFile& shard : read_back.shards)
    new_shards[shard.disk_path().filename().native().substr(StagingFolder::kNew.size())] = shard.stored;
  RequireIndependentOf(originals, read_back, job);
  RequireNoMutualBase(output.destination(), read_back.manifest(), runtime);
  RequireNoDependents(output.destination(), runtime, new_shards);
  RequireSameListing(originals, ListOriginals(locate(), open, is_excluded, runtime));
  output.Commit(written.interim_suffixes);

  report.pin = read_back.pin();
  report.by_type = written.savings;
  report.parity_bytes = written.parity_bytes;
  report.shards = read_back.shards.size();
  for (const ModelFile& shard : read_back.shards) report.total.stored += shard.size;
  report.bases = read_back.BaseNames();
  report.bases_elsewhere = BasesElsewhere(read_back, output.destination(), *runtime.StartQuiet());
  for (const pack::FoundBase& base : read_back.BaseFiles()) {
    if (base.plain) report.plain_bases.push_back(base.place);
  }
  WarnOfDependencies(report, runtime);
  if (report.bases.empty() && !options.bases.empty())
    runtime.Note(
        "the pack stands alone, because its bases are unrelated to it, or are the very files that were packed");
  return report;
}

}  // namespace

PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job) {
  RequireNoPasses(remote::Redacted(source), open);
  return PackPlace([&] { return Locate(source, open, runtime); }, open, options, std::move(destination), runtime, job);
}

PackReport PackTensors(std::span<const Tensor> tensors, const std::optional<std::vector<MetadataEntry>>& metadata,
                       const OpenOptions& open, const PackOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job) {
  const std::string& name = destination.path.native();
  if (name.ends_with(".safetensors")) {
    throw Error(kUsage, name,
                "a pack of that name would be taken for a safetensors file, which other loaders could not read",
                "end the name in .tmpack");
  }
  RequireNoPasses(name, open);
  const std::span<const MetadataEntry> entries = metadata ? *metadata : std::span<const MetadataEntry>();
  RequireSafetensorsCanHold(tensors, entries);
  // The pack writer needs each tensor's offset in the file being packed. This file is only a concatenation of the
  // tensors' buffers. AsOpaqueFile hides those buffers, so that each tensor is located by its offset in the file.
  const SourcePtr file = AsOpaqueFile(SafetensorsFile(tensors, entries, metadata.has_value()), name);
  const auto folder = std::make_shared<ListedFolder>(name);
  folder->AddFile("model.safetensors", file->size(), [file] { return SourcePtr(file); });
  return PackPlace([&] { return Place{folder}; }, open, options, destination, runtime, job);
}

}  // namespace tensormount
