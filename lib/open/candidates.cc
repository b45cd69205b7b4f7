#include "open/candidates.h"

#include <set>

#include "base/text.h"
#include "formats/archive.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "open/place.h"
#include "open/standard_names.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

// Stands for a pack, and for a file too damaged to tell. Neither is read through the table of formats.
constexpr Format kOther = {};

// Stands for a file that we may not read.
constexpr Format kForbidden = {};

// Null for what is no model. If nothing else is one either, opening it will say why.
const Format* FormatOf(const Folder& folder, const std::string& name, bool with_unsupported = false) {
  try {
    const SourcePtr file = folder.Open(name);
    const Probe probe(file);
    if (const Format* format = Identify(probe))
      return !format->is_secondary() || format->is_likely_model(probe) ? format : nullptr;
    if (const Refusal* refusal = FindRefusal(probe)) {
      return with_unsupported && refusal->stands_for_model ? &kOther : nullptr;
    }
    return pack::IsPack(*file) && pack::FirstShardOf(*file, name) == name ? &kOther : nullptr;
  } catch (const Error& failure) {
    failure.RethrowUnless(kFaultOfFile);
    if (failure.Is({kCorrupt, kUnreadable})) return &kOther;
    return failure.Is(kRefused) ? &kForbidden : nullptr;
  }
}

std::vector<std::string> RequireMembers(const Input& input) {
  std::vector<std::string> members = input.format.members(input);
  ParallelFor(members.size(), input.folder->Concurrency(1), [&](size_t index) {
    members[index] = FindStored(*input.folder, members[index]).value_or(members[index]);
  });
  return members;
}

std::vector<std::string> MembersOf(const Format& format, const FolderPtr& folder, const std::string& name,
                                   Runtime& runtime) {
  try {
    if (format.members == nullptr)
      return format.read != nullptr ? NumberedSet(*folder, name) : std::vector<std::string>();
    return RequireMembers({folder, name, folder->Open(name), runtime});
  } catch (const Error& failure) {
    failure.RethrowUnless(kFaultOfFile);
    return {};  // Opening it will say what is wrong.
  }
}

// x-00001-of-00002.ext belongs to x.ext.index.json. If that is there, it has to be readable.
std::optional<std::string> FindOwnIndex(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const std::optional<ShardName> shard = ShardName::Parse(WithoutWrapperSuffix(name));
  std::optional<std::string> index = shard ? FindStored(*folder, shard->whole() + ".index.json") : std::nullopt;
  if (!index) return std::nullopt;
  const Input input{folder, *index, folder->Open(*index), runtime};
  if (!input.format.is_index || std::ranges::count(RequireMembers(input), name) == 0) return std::nullopt;
  return index;
}

}  // namespace

std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime, Candidates which) {
  std::vector<FolderEntry> files = folder->Files();
  std::erase_if(files, [](const FolderEntry& file) { return OpensWholeCheckpoint(file.name); });
  std::vector<std::pair<std::string, const Format*>> recognised(files.size());
  ParallelFor(files.size(), folder->Concurrency(1), [&](size_t index) {
    const std::string& name = files[index].name;
    recognised[index] = {
        name, name.starts_with('.') ? nullptr : FormatOf(*folder, name, which == Candidates::kAndUnsupported)};
  });
  std::erase_if(recognised, [&](const auto& file) {
    const bool is_left_out =
        file.second == &kForbidden && which == Candidates::kReadable && !IsNamedLikeModelFile(file.first);
    if (is_left_out) runtime.Warn(folder->Describe(file.first) + ": not allowed to read it, so it may be a model too");
    return file.second == nullptr || is_left_out;
  });
  std::stable_partition(recognised.begin(), recognised.end(), [](const auto& file) { return file.second->is_index; });

  std::vector<Candidate> candidates;
  std::set<std::string> claimed;
  std::set<std::string> numbered_sets;
  for (const auto& [name, format] : recognised) {
    if (claimed.contains(name) && !format->is_index) continue;
    if (format->is_index && FindSuccessor(folder, name, runtime)) continue;
    const std::optional<ShardName> shard = format->members == nullptr ? ShardName::Parse(name) : std::nullopt;
    const bool has_looked = shard && !numbered_sets.insert(shard->Sibling(0)).second;
    const Candidate& added = candidates.emplace_back(
        Candidate{name, has_looked ? std::vector<std::string>() : MembersOf(*format, folder, name, runtime),
                  format->is_secondary()});
    claimed.insert(added.members.begin(), added.members.end());
  }
  std::ranges::sort(candidates, NaturalLess, &Candidate::name);
  return candidates;
}

bool IsUnrecognisableModel(const Folder& folder, const std::string& name) try {
  constexpr std::array kExtensions = {".safetensors", ".gguf", ".onnx", ".npy",    ".npz", ".pt",    ".pth",
                                      ".ckpt",        ".sdnb", ".sdz",  ".tmpack", ".pt2", ".keras", ".tflite"};
  if (name.starts_with('.') || OpensWholeCheckpoint(name)) return false;
  if (MatchesGlob(kTensorFlowData, name)) return true;
  if (std::ranges::count(kExtensions, Path(name).extension()) == 0 && name != "saved_model.pb") return false;
  const Probe probe(folder.Open(name));
  const Refusal* refusal = FindRefusal(probe);
  const bool is_plain_pickle = probe.head.starts_with('\x80');
  return refusal != nullptr ? refusal->kind == kMalformed : !is_plain_pickle;
} catch (const Error& failure) {
  failure.RethrowUnless(kFaultOfFile);
  return true;
}

std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  if (name == kCheckpoint || OpensWholeCheckpoint(name)) return kCheckpoint;
  const Format* own = FormatOf(*folder, name);
  if (own != nullptr && own->is_index) return OrSuccessor(folder, name, runtime);
  if (own != nullptr && own->members != nullptr) return name;
  if (std::optional<std::string> index = FindOwnIndex(folder, name, runtime)) return *std::move(index);
  for (const FolderEntry& file : folder->CanList() ? folder->Files() : std::vector<FolderEntry>()) {
    // Opening one model should not open all its neighbours. Raw shards are worth a wider search.
    if (own != nullptr && !MatchesGlob(folder->is_remote() ? "*index*.json*" : "*.json*", file.name)) continue;
    const Format* format = FormatOf(*folder, file.name);
    if (format == nullptr || !format->is_index) continue;
    const std::vector<std::string> members = MembersOf(*format, folder, file.name, runtime);
    if (std::ranges::count(members, name) > 0) return file.name;
  }
  return name;
}

}  // namespace tensormount
