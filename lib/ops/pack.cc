#include "ops/pack.h"

#include <fcntl.h>

#include <map>

#include "base/log.h"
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
void FindTensors(const std::string& source, std::vector<FileToPack>& files, const std::vector<std::string>& folders) {
  Runtime unchecked({.verify = false});  // Then tensors are plain slices, and nothing but headers is read.
  const auto all = std::make_shared<ListedFolder>(source);
  std::map<const Source*, FileToPack*> by_content;
  for (FileToPack& file : files) {
    if (!all->AddFile(file.path, file.content->size(), [content = file.content] { return content; })) {
      throw Error(file.content->name(), "its path is too long or too deep for a pack", "leave it out with --exclude");
    }
    by_content[file.content.get()] = &file;
  }
  const auto note_tensors = [&](const FolderPtr& folder, const std::string& name) {
    const SourcePtr stored = folder->Open(name);
    if (IsWrapped(stored) || pack::IsPack(*stored)) return;
    for (const Tensor& tensor : ReadModel({folder, name, stored, unchecked}).tensors) {
      tensor.data->VisitOrigins({0, tensor.data->size()}, [&](const Source& origin, Extent extent) {
        if (const auto file = by_content.find(&origin); file != by_content.end()) {
          file->second->tensors.push_back({extent, tensor.dtype});
        }
      });
    }
  };
  std::vector<std::string> paths = folders;
  paths.emplace_back();
  for (const std::string& path : paths) {
    const FolderPtr folder = all->Subfolder(path);
    for (const Candidate& candidate : FindCandidates(folder, unchecked)) {
      try {
        note_tensors(folder, candidate.name);
      } catch (const Error& failure) {
        LogWarning(std::string("packing as plain data, which shrinks less: ") + failure.what());
      }
    }
  }
}

// From the disk, not from the page cache.
std::vector<ModelFile> ReadBack(const StagedOutput& output, const std::vector<FileToPack>& files, Runtime& runtime,
                                Job& job) {
  for (const auto& shard : std::filesystem::directory_iterator(output.folder())) {
    const File file(shard, O_RDONLY);
    file.Sync();
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  }
  const FolderPtr folder = LocalFolder(output.folder(), runtime);
  const std::string name(StagedOutput::kStagedName);
  const pack::Pack written = pack::OpenPack(folder->Open(name), name, *folder, false, runtime);
  for (const FileToPack& file : files) {
    if (written.files->Open(file.path)->size() != file.content->size()) {
      throw std::logic_error("a packed file has the wrong size");
    }
  }
  // Each chunk's decoded hash was taken from the source's bytes, so passing it means being equal to them.
  const std::vector<Damage> damage = Verify({.checks = written.checks, .originals = written.files}, job);
  if (!damage.empty()) {
    throw CheckError(output.name(), "what was written does not read back (" + damage.front().message + ")",
                     "check the disk and the memory");
  }
  return written.shards;
}

void RequireUnchanged(const Originals& before, const Originals& after, const std::vector<FileToPack>& files) {
  for (const FileToPack& file : files) file.content->Head(1);  // Throws if it has been rewritten.
  const auto same = [](const FolderEntry& a, const FolderEntry& b) {
    const auto state = [](const FolderEntry& file) {
      return std::tie(file.size, file.attributes.modified.tv_sec, file.attributes.modified.tv_nsec);
    };
    return a.name == b.name && a.is_folder == b.is_folder && (a.is_folder || state(a) == state(b));
  };
  const auto [was, is] = std::ranges::mismatch(before.entries, after.entries, same);
  if (was == before.entries.end() && is == after.entries.end()) return;
  const bool is_new = was == before.entries.end() || (is != after.entries.end() && is->name < was->name);
  throw Error(before.folder->Describe((is_new ? is : was)->name), "it changed while it was being packed",
              "pack it again once it is complete");
}

}  // namespace

PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job) {
  const Originals originals = ListOriginals(source, open, options.excluded, runtime);
  const std::string shown = originals.folder->Describe("");
  std::vector<FileToPack> files;
  std::vector<std::string> folders;
  PackReport report;
  destination.sources.emplace_back(source);
  for (const FolderEntry& entry : originals.entries) {
    if (entry.is_folder) {
      folders.push_back(entry.name);
      continue;
    }
    const Source& content = *files.emplace_back(FileToPack{entry.name, originals.folder->Open(entry.name)}).content;
    destination.sources.emplace_back(content.name());
    report.total.original += content.size();
  }
  if (files.empty()) throw Error(shown, "there are no files to pack", "check the path and --exclude");

  const StagedOutput output(destination);
  FindTensors(shown, files, folders);
  job.total_bytes += report.total.original;
  report.by_type = pack::WritePack(files, folders, options.shard_size, output, job);
  const std::vector<ModelFile> shards = ReadBack(output, files, runtime, job);
  RequireUnchanged(originals, ListOriginals(source, open, options.excluded, runtime), files);
  output.Commit();

  report.files = files.size();
  report.shards = shards.size();
  for (const ModelFile& shard : shards) report.total.stored += shard.size;
  return report;
}

}  // namespace tensormount
