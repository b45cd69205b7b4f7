#include "ops/find_tensors.h"

#include <map>
#include <set>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"
#include "formats/formats.h"
#include "formats/read_model.h"
#include "open/in_archive.h"
#include "open/scan.h"
#include "ops/find_scales.h"
#include "source/listed_folder.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

using pack::FileToPack;
using FilesByContent = std::map<const Source*, FileToPack*>;

// Whether the bytes outside the located tensors are few enough to treat as headers. The limit matters because a pack
// stores two copies of every header. A large remainder may really be compressed or unreadable weights, and storing
// those twice would waste space.
bool IsRestHeader(const Model& model, uint64_t located_bytes) {
  uint64_t stored_bytes = 0;
  for (const ModelFile& file : model.files) stored_bytes += file.size;
  const uint64_t rest = stored_bytes - std::min(stored_bytes, located_bytes);
  const bool is_all_located =
      located_bytes >= model.tensor_bytes() && FindWorstSkipped(model.skipped, Need::kEveryWeight) == nullptr;
  return rest <= std::max(located_bytes / 8, is_all_located ? 64 * kMiB : std::min(located_bytes, kMiB));
}

// Describes the bytes at `extent` in a file. Those bytes hold all or part of `tensor`.
pack::Region RegionOf(const Tensor& tensor, Extent extent, const ScaleFinder& scales) {
  pack::Region region{extent, tensor.dtype, pack::KindOf(*tensor.dtype, ShapeText(tensor.shape))};
  const Shape& shape = tensor.shape;
  if (shape.size() >= 2 && shape.back() <= INT32_MAX) region.row = shape.back();
  if (extent.size != tensor.data->size()) return region;
  if (shape.size() == 3) region.matrix = shape[1] * shape[2];
  region.scales = scales.Find(tensor);
  return region;
}

void NoteTensors(const Model& model, const FilesByContent& files) {
  const ScaleFinder scales(model);
  uint64_t located_bytes = 0;
  for (const Tensor& tensor : model.tensors) {
    tensor.data->VisitBacking({0, tensor.data->size()}, [&](const Source& backing, Extent extent) {
      const auto file = files.find(&backing);
      if (file == files.end()) return;
      file->second->tensors.push_back(RegionOf(tensor, extent, scales));
      located_bytes += extent.size;
    });
  }
  const auto needed =
      IsRestHeader(model, located_bytes) ? FileToPack::Needed::kAllButTensors : FileToPack::Needed::kEnds;
  for (const ModelFile& stored : model.files) {
    if (const auto file = files.find(stored.stored.get()); file != files.end()) file->second->needed = needed;
  }
}

void NoteModelsIn(const FolderPtr& folder, const FilesByContent& files, Runtime& unchecked, const Runtime& runtime,
                  bool is_in_archive = false) {
  std::vector<Candidate> candidates = FolderScan::Of(folder, unchecked).Openable(unchecked);
  // Parse each data file of a distributed checkpoint separately. Unlike opening the whole checkpoint, this works even
  // if the checkpoint was only partly saved.
  for (const FolderEntry& file : folder->Files()) {
    const bool is_metadata = file.name.ends_with(".metadata") || !kOrbax.find({&file.name, 1}).empty();
    if (OpensWholeCheckpoint(file.name) && file.size > 0 && !is_metadata) candidates.push_back({file.name});
  }
  for (const Candidate& candidate : candidates) {
    try {
      const SourcePtr stored = folder->Open(candidate.name);
      if (IsWrapped(stored) || pack::IsPack(*stored)) continue;
      const FolderPtr archive = OpenArchive(folder, candidate.name, unchecked);
      if (!archive) NoteTensors(ReadModel({folder, candidate.name, stored, unchecked}), files);
      if (!archive || is_in_archive) continue;
      NoteModelsIn(archive, files, unchecked, runtime, true);
      for (const FolderEntry& entry : archive->Walk()) {
        if (entry.is_folder) NoteModelsIn(archive->Subfolder(entry.name), files, unchecked, runtime, true);
      }
    } catch (const Error& failure) {
      failure.RethrowUnless(kProblemWithFile);
      runtime.Warn("this model cannot be read, so its files are packed as they are, as plain data: " +
                   runtime.Explain(failure));
    }
  }
}

}  // namespace

// Files are sorted in natural order, so that the checkpoints of a training run are in step order.
std::vector<FileToPack> OpenAll(const Folder& folder, std::vector<FolderEntry> entries) {
  std::ranges::stable_sort(entries, NaturalLess, &FolderEntry::name);
  std::vector<FileToPack> files;
  std::map<FileId, uint32_t> positions;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder) continue;
    const size_t first = entry.id ? positions.try_emplace(*entry.id, files.size()).first->second : files.size();
    files.push_back(first < files.size() ? FileToPack{entry.name, files[first].content, entry.stamp, first}
                                         : FileToPack{entry.name, folder.Open(entry.name), entry.stamp});
  }
  return files;
}

void FindTensors(const std::string& source, std::vector<FileToPack>& files, const Runtime& runtime) {
  // Parse with checksums turned off. No checking layer then lies between a tensor and its file, so the tensor's offset
  // is visible, and parsing reads only headers.
  const RuntimePtr unchecked = runtime.StartIsolated(false);
  const auto all = std::make_shared<ListedFolder>(source);
  FilesByContent by_content;
  std::set<std::string> folders;
  for (FileToPack& file : files) {
    if (!all->AddFile(file.path, file.content->size(), [content = file.content] { return content; })) {
      throw Error(kUnsupported, file.content->name(), "its path is too long or too deep for a pack",
                  {"leave it out with ", Term::kExcludeOption});
    }
    by_content.try_emplace(file.content.get(), &file);
    folders.insert(Path(file.path).parent_path());
  }
  for (const std::string& path : folders) NoteModelsIn(all->Subfolder(path), by_content, *unchecked, runtime);
}

bool FindExternalTensors(FileToPack& file, const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  for (const FolderEntry& graph : folder->Files()) {
    if (!graph.name.ends_with(".onnx") || graph.name == name || !file.tensors.empty()) continue;
    try {
      const Model model = ReadModel({folder, graph.name, folder->Open(graph.name), runtime});
      const auto data = std::ranges::find(model.files, folder->Describe(name), &ModelFile::name);
      if (data != model.files.end() && data->size == file.content->size())
        NoteTensors(model, {{data->stored.get(), &file}});
    } catch (const Error& failure) {
      failure.RethrowUnless(kProblemWithFile);
    }
  }
  return !file.tensors.empty();
}

bool FindOwnTensors(FileToPack& file, const Runtime& runtime) {
  if (IsWrapped(file.content)) return false;
  const Probe probe(file.content);
  const Format* format = Identify(probe);
  if (format == nullptr || format->is_index || format->as_folder != nullptr) return false;
  if (!format->MayBeModel(probe)) return false;
  const RuntimePtr unchecked = runtime.StartIsolated(false);
  const auto alone = std::make_shared<ListedFolder>("");
  alone->AddFile(file.path, file.content->size(), [&] { return file.content; });
  const Input input{alone, file.path, file.content, *unchecked};
  const bool is_read_as_part = format->members != nullptr && format->read_header != nullptr;
  Model model;
  try {
    model = is_read_as_part ? format->read_header(input) : ReadModel(input);
  } catch (const Error& failure) {
    failure.RethrowUnless(kUnsupported);
    if (!format->holds_other_data()) throw;
  }
  if (format->holds_other_data() && model.tensors.empty()) return false;
  if (is_read_as_part) model.files.push_back(input.AsModelFile());
  NoteTensors(model, {{file.content.get(), &file}});
  return true;
}

}  // namespace tensormount
