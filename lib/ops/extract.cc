#include "ops/extract.h"

#include <fmt/core.h>

#include <set>

#include "base/mutex.h"
#include "base/text.h"
#include "base/wording.h"
#include "open/published.h"
#include "open/salvaged_file.h"
#include "open/standard_names.h"
#include "ops/dependents.h"

namespace tensormount {
namespace {

struct Copy {
  std::string path;
  SourcePtr data;
  Attributes attributes;
  FolderEntry original;
};

struct Copies {
  // The staging directory, which is skipped in case the destination is inside the source.
  std::optional<FileId> staging;
  std::vector<Copy> files;
  std::vector<std::pair<std::string, Stamp>> stamps;
};

void Plan(const Node& node, const std::string& path, Attributes attributes, const StagedOutput& output,
          Copies& copies) {
  attributes.LimitTo(node.attributes);
  const FolderEntry original = node.original != nullptr ? *node.original : FolderEntry();
  if (original.id && original.id == copies.staging) return;
  if (original.stamp) copies.stamps.emplace_back(path, *original.stamp);
  if (!node.directory) {
    copies.files.push_back({path, node.data, attributes, original});
    return;
  }
  output.CreateFolder(path, attributes);
  for (size_t index = 0; index < node.directory->size(); ++index) {
    Plan(node.directory->At(index), JoinPath(path, node.directory->NameAt(index)), attributes, output, copies);
  }
}

// The bytes of one file that could not be read, and were written as zeros.
struct LostBytes {
  uint64_t damaged = 0;
  // Bytes that were lost because a delta base is missing. The key is the error message, which names the base
  // and the remedy.
  std::map<std::string, uint64_t> by_missing_base;
};

// Adds up the losses that reading threads report. Thread-safe.
class LossCounter {
 public:
  void Add(const Error& error, uint64_t bytes, const Runtime& runtime) {
    const Lock lock(mutex_);
    if (!lost_) lost_.emplace();
    if (error.details().remedy.term == Term::kBasesOption) {
      lost_->by_missing_base[runtime.Explain(error)] += bytes;
    } else {
      lost_->damaged += bytes;
    }
  }

  // Returns the losses since the last call, or nullopt if there were none.
  std::optional<LostBytes> Take() {
    const Lock lock(mutex_);
    return std::exchange(lost_, std::nullopt);
  }

 private:
  Mutex mutex_;
  std::optional<LostBytes> lost_ GUARDED_BY(mutex_);
};

// Writes all of `copies`. Returns what was lost from each file that could not be read in full, keyed by
// the file's path.
std::map<std::string, LostBytes> WriteAll(const std::vector<Copy>& copies, bool keep_going, const StagedOutput& output,
                                          Runtime& runtime, Job& job) {
  for (const Copy& copy : copies) job.total_bytes += copy.data->size();
  LossCounter losses;
  if (keep_going) job.read.on_damage = [&](const Error& error, uint64_t bytes) { losses.Add(error, bytes, runtime); };
  std::map<std::string, LostBytes> damaged;
  std::map<const Source*, std::string> first_names;
  for (const Copy& copy : copies) {
    const std::string& first =
        copy.original.id ? first_names.try_emplace(copy.data.get(), copy.path).first->second : copy.path;
    if (first != copy.path && output.Share(first, copy.path)) {
      if (damaged.contains(first)) damaged[copy.path] = damaged[first];
      job.done_bytes += copy.data->size();
      continue;
    }
    const auto file = output.Create(copy.path, copy.attributes);
    StreamWhole(*copy.data, copy.original, runtime, job, [&](ByteSpan bytes) { file.Write(bytes); });
    if (std::optional<LostBytes> lost = losses.Take()) damaged[copy.path] = *std::move(lost);
  }
  job.read.on_damage = nullptr;
  return damaged;
}

// Throws if the copy would put a single-file model and another model's shard index side by side, such as
// model.safetensors and model.safetensors.index.json. Loaders disagree about which of the two to open.
void RequireNoConflictingIndex(const std::vector<Copy>& copies, const Path& parent) {
  constexpr std::string_view kIndex = ".index.json";
  for (const Copy& copy : copies) {
    const std::string rival = copy.path.ends_with(kIndex) ? copy.path.substr(0, copy.path.size() - kIndex.size())
                                                          : copy.path + std::string(kIndex);
    if (Path(rival).filename().native().size() > NAME_MAX || !LinkStatus(parent / rival) ||
        std::ranges::count(copies, rival, &Copy::path) > 0) {
      continue;
    }
    throw Error(
        kRefused, (parent / rival).native(),
        "it is from another model, and could be loaded in place of " + Quoted(Path(copy.path).filename().native()),
        "move it away, or choose another destination");
  }
}

// Whether model loaders read a file with this name when it is in a model's folder.
bool ConfiguresModel(const std::string& name) {
  constexpr std::array kOthers = {"additional_chat_templates", "video_preprocessor_config.json", "quantize_config.json",
                                  "quant_config.json",         "hf_quant_config.json",           "modules.json"};
  return std::ranges::count(kConfigurationFiles, name) > 0 || std::ranges::count(kOthers, name) > 0;
}

// Throws if the destination folder has files from an earlier model that would affect how the new model loads. A loader
// might choose the old weights, or apply an old adapter or old configuration to the new weights. If `copies` has no
// config.json, we assume that the existing configuration suits the new weights.
void RequireNoLeftovers(const std::vector<Copy>& copies, const Path& parent) {
  std::map<Path, std::set<std::string>> by_folder;
  for (const Copy& copy : copies) {
    const Path path = copy.path;
    by_folder[path.parent_path()].insert(path.filename());
    by_folder[path.parent_path().parent_path()].insert(path.parent_path().filename());
  }
  for (const auto& [folder, written] : by_folder) {
    if (folder.empty() || std::ranges::none_of(written, IsStandardName) ||
        !std::filesystem::is_directory(parent / folder))
      continue;
    const bool replaces_config = written.contains("config.json") && LinkStatus(parent / folder / "config.json");
    const bool is_adapter = written.contains("adapter_config.json") && !written.contains("config.json");
    for (const std::string& name : NamesIn(parent / folder, parent / folder)) {
      const bool overrides = IsStandardName(name) || name == "adapter_config.json";
      if (written.contains(name) || !((overrides && !is_adapter) || (replaces_config && ConfiguresModel(name))))
        continue;
      throw Error(kRefused, (parent / folder / name).native(),
                  "it is left from another model, and a loader would use it with the new one",
                  "move it away, or choose another destination");
    }
  }
}

// Whether `file` is in a tensors/ or metadata/ directory that an earlier `extract` wrote. Such files must be removed,
// or they would seem to be part of the new model.
bool IsOfEarlierTree(const Path& file) {
  const Path folder = file.parent_path();
  return (folder.filename() == "tensors" || folder.filename() == "metadata") &&
         LinkStatus(folder.parent_path() / "index.json") && LinkStatus(folder.parent_path() / "index.tsv");
}

}  // namespace

void StreamWhole(const Source& file, const FolderEntry& original, Runtime& runtime, Job& job, const Sink& sink) {
  const std::optional<PublishedHash> listed =
      file.integrity() == Integrity::kNone ? HashToCheck(original, runtime) : std::nullopt;
  if (!listed) return job.Stream(file, sink);
  Sha256 hash;
  job.Stream(file, [&](ByteSpan bytes) {
    hash.Add(bytes);
    sink(bytes);
  });
  const Digest found = hash.Finish();
  if (original.sha256 && found != original.sha256) runtime.cache.Invalidate(file.identity());
  listed->Check(file, found, job);
}

bool CopiesModel(const Node& node, const Path& path, const Opened& opened) {
  const Path normal = path.lexically_normal().relative_path();
  if (!normal.empty() && (*normal.begin() == "files" || *normal.begin() == "metadata")) return false;
  const bool has_weights = !normal.empty() && (*normal.begin() == "tensors" || *normal.begin() == "views");
  return node.directory || (has_weights && node.data->size() > opened.Inspect().model.tensor_bytes() / 2);
}

std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job) {
  std::vector<std::string> losses;
  const std::vector<Skipped> omissions = node.directory ? node.directory->Omissions() : std::vector<Skipped>();
  if (!keep_going) Require(Need::kEveryWeight, omissions, source);
  for (const Skipped& omission : omissions) {
    if (Violates(omission, Need::kEveryWeight))
      losses.push_back(Quoted(omission.name) + " is left out: " + omission.reason);
  }

  const bool is_tree = node.directory && (node.directory->Find("index.tsv") && node.directory->Find("tensors"));
  const StagedOutput output(destination, runtime, is_tree ? IsOfEarlierTree : StagedOutput::Supersedes());
  Copies copies;
  if (const auto status = LinkStatus(StagedOutput::StagingFor(destination.path))) copies.staging = FileId::Of(*status);
  Plan(node, output.name(), {}, output, copies);
  const Path parent = output.destination().parent_path();
  RequireNoConflictingIndex(copies.files, parent);
  RequireNoLeftovers(copies.files, parent);
  for (const Copy& copy : destination.force ? copies.files : std::vector<Copy>())
    RequireNoDependents(parent / copy.path, runtime, {{"", copy.data}});
  const std::map<std::string, LostBytes> damaged = WriteAll(copies.files, keep_going, output, runtime, job);
  for (const auto& [path, lost] : damaged) {
    output.Rename(path, std::string(kSalvagedSuffix));
    const std::string salvaged = path + std::string(kSalvagedSuffix);
    if (lost.damaged > 0)
      losses.push_back(fmt::format("{}: {} bytes failed their check, and are zeros there", salvaged, lost.damaged));
    for (const auto& [message, bytes] : lost.by_missing_base)
      losses.push_back(fmt::format("{}: {} bytes are zeros because a base is missing: {}", salvaged, bytes, message));
  }
  for (const auto& [path, stamp] : copies.stamps) {
    if (!damaged.contains(path)) output.Restore(path, stamp);
  }
  output.Commit();
  return losses;
}

}  // namespace tensormount
