#include "ops/pack.h"

#include <fcntl.h>

#include <map>

#include "base/text.h"
#include "formats/format.h"
#include "open/candidates.h"
#include "ops/originals.h"
#include "pack/pack.h"
#include "source/listed_folder.h"
#include "source/local.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

using pack::FileToPack;

// Runs the ordinary readers over the files, to learn which bytes are elements of which type.
void FindTensors(const std::string& source, std::vector<FileToPack>& files, const std::vector<std::string>& folders,
                 const Runtime& runtime) {
  const RuntimePtr unchecked =
      runtime.StartIsolated(false);  // Then tensors are plain slices, and nothing but headers is read.
  const auto all = std::make_shared<ListedFolder>(source);
  std::map<const Source*, FileToPack*> by_content;
  for (FileToPack& file : files) {
    if (!all->AddFile(file.path, file.content->size(), [content = file.content] { return content; })) {
      throw Error(kUnsupported, file.content->name(), "its path is too long or too deep for a pack",
                  {"leave it out with ", Term::kExcludeOption});
    }
    by_content.try_emplace(file.content.get(), &file);
  }
  const auto note_tensors = [&](const FolderPtr& folder, const std::string& name) {
    const SourcePtr stored = folder->Open(name);
    if (IsWrapped(stored) || pack::IsPack(*stored)) return;
    for (const Tensor& tensor : ReadModel({folder, name, stored, *unchecked}).tensors) {
      tensor.data->VisitBacking({0, tensor.data->size()}, [&](const Source& backing, Extent extent) {
        if (const auto file = by_content.find(&backing); file != by_content.end()) {
          file->second->tensors.push_back({extent, tensor.dtype});
        }
      });
    }
  };
  std::vector<std::string> paths = folders;
  paths.emplace_back();
  for (const std::string& path : paths) {
    const FolderPtr folder = all->Subfolder(path);
    for (const Candidate& candidate : FindCandidates(folder, *unchecked)) {
      try {
        note_tensors(folder, candidate.name);
      } catch (const Error& failure) {
        failure.RethrowUnless({kAbsent, kRefused, kDamaged, kUnsupported});
        runtime.Warn("packing as plain data, which shrinks less: " + runtime.Explain(failure));
      }
    }
  }
}

// From the disk: not from the page cache, nor from the equal chunks of a pack that was the source.
std::vector<uint64_t> ReadBack(const StagedOutput& output, const std::vector<FileToPack>& files, const Runtime& runtime,
                               Job& job) {
  for (const std::string& shard : NamesIn(output.folder(), output.name())) {
    const File file(output.folder() / shard, O_RDONLY);
    file.Sync();
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  }
  const RuntimePtr own = runtime.StartIsolated(true);
  const FolderPtr folder = LocalFolder(output.folder(), *own);
  const std::string name(StagingFolder::kNew);
  const pack::Pack written = pack::OpenPack(folder->Open(name), name, *folder, false, *own);
  const auto distinct = std::make_shared<ListedFolder>(output.name());
  for (const FileToPack& file : files) {
    const SourcePtr packed = written.files->Open(file.path);
    if (packed->size() != file.content->size()) throw std::logic_error("a packed file has the wrong size");
    if (!file.same_as) distinct->AddFile(file.path, packed->size(), [packed] { return SourcePtr(packed); });
  }
  // Each chunk's decoded hash was taken from the source's bytes, so passing it means being equal to them.
  const std::vector<Damage> damage =
      Verify({}, {.storage = Provenance::Storage::kPack, .checks = written.checks, .originals = distinct}, *own, job);
  if (!damage.empty()) {
    throw CheckError(output.name(), "what was written does not read back (" + damage.front().message + ")",
                     "check the disk and the memory");
  }
  std::vector<uint64_t> sizes;
  std::ranges::transform(written.shards, std::back_inserter(sizes), &ModelFile::size);
  return sizes;
}

void RequireSameListing(const Originals& before, const Originals& after) {
  const auto same = [](const FolderEntry& a, const FolderEntry& b) {
    const auto state = [](const FolderEntry& file) {
      return std::tie(file.size, file.attributes.modified.tv_sec, file.attributes.modified.tv_nsec);
    };
    return a.name == b.name && a.is_folder == b.is_folder && (a.is_folder || state(a) == state(b));
  };
  const auto [was, is] = std::ranges::mismatch(before.entries, after.entries, same);
  if (was == before.entries.end() && is == after.entries.end()) return;
  const bool is_new = was == before.entries.end() || (is != after.entries.end() && is->name < was->name);
  throw Error(kTemporary, before.folder->Describe((is_new ? is : was)->name), "it changed while it was being packed",
              "pack it again once it is complete");
}

std::vector<FileToPack> OpenAll(const Originals& originals) {
  std::vector<FileToPack> files;
  std::map<FileId, size_t> positions;
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) continue;
    const size_t first = entry.id ? positions.try_emplace(*entry.id, files.size()).first->second : files.size();
    files.push_back(first < files.size() ? FileToPack{entry.name, files[first].content, {}, first}
                                         : FileToPack{entry.name, originals.folder->Open(entry.name)});
  }
  return files;
}

Attributes MostPrivate(const Place& place, const Originals& originals, const std::vector<FileToPack>& files) {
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

// The shards of an earlier pack of this name. Those with an interim name are never anything else's.
StagedOutput::Supersedes EarlierShards(const Destination& destination, Runtime& runtime) {
  return [destination, &runtime](const Path& file) {
    return pack::HasNameOfLaterShard(file.filename(), destination.path.filename(), !destination.force) &&
           std::filesystem::is_regular_file(file) &&
           pack::IsLaterShard(*LocalFolder(file.parent_path(), runtime)->Open(file.filename()));
  };
}

}  // namespace

PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job) {
  // The destination may be in the source.
  const Path staging = StagedOutput::StagingFor(destination.path);
  const auto is_excluded = [&, by_glob = ExcludeGlobs(options.excluded)](const FolderEntry& entry) {
    if (!entry.is_folder || Path(entry.name).filename() != staging.filename()) return by_glob(entry);
    const std::optional<struct stat> status = LinkStatus(staging);
    return (status && entry.id == FileId::Of(*status)) || by_glob(entry);
  };
  const Place place = Locate(source, open, runtime);
  const Originals originals = ListOriginals(place, open, is_excluded, runtime);
  const std::string shown = originals.folder->Describe("");
  std::vector<FileToPack> files = OpenAll(originals);
  if (files.empty()) {
    throw Error(kAbsent, shown, "there are no files to pack", {"check the path and ", Term::kExcludeOption});
  }
  std::vector<std::string> folders;
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) folders.push_back(entry.name);
  }
  PackReport report{.files = files.size(), .left_out = LeftOut(place, originals)};
  for (const FileToPack& file : files) report.total.original += file.same_as ? 0 : file.content->size();

  destination.attributes.LimitTo(MostPrivate(place, originals, files));
  const StagedOutput output(destination, runtime, EarlierShards(destination, runtime));
  FindTensors(shown, files, folders, runtime);
  job.total_bytes += report.total.original;
  const pack::Written written = pack::WritePack(files, folders, options.shard_size, output, job);
  const std::vector<uint64_t> shard_sizes = ReadBack(output, files, runtime, job);
  RequireSameListing(originals, ListOriginals(Locate(source, open, runtime), open, is_excluded, runtime));
  output.Commit(written.interim_suffixes);

  report.by_type = written.savings;
  report.shards = shard_sizes.size();
  for (const uint64_t size : shard_sizes) report.total.stored += size;
  return report;
}

}  // namespace tensormount
