#include "open/scan.h"

#include <set>

#include "base/text.h"
#include "formats/lfs_pointer.h"
#include "formats/read_model.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "open/salvaged_file.h"
#include "open/standard_names.h"
#include "pack/format/header.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

// A placeholder format for packs, and for files that are unsupported or cannot be read.
constexpr Format kOtherFormat = {};

struct Recognised {
  std::string name;
  const Format* format = nullptr;  // Null if the file is not a model.
  Candidate::State state = Candidate::State::kRecognised;
  bool is_unreadable = false;
};

Recognised Recognise(const Folder& folder, const std::string& name) try {
  const SourcePtr file = folder.Open(name);
  const Probe probe(file);
  if (const Format* format = Identify(probe)) return {name, format->MayBeModel(probe) ? format : nullptr};
  if (const Refusal* refusal = FindRefusal(probe))
    return {name, refusal->stands_for_model ? &kOtherFormat : nullptr, Candidate::State::kUnsupported};
  return {name, pack::IsPack(*file) && pack::FirstShardOf(*file, name) == name ? &kOtherFormat : nullptr};
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  // An unreadable file may be a model. If it is chosen, opening it will report the error.
  if (failure.Is({kCorrupt, kUnreadable})) return {.name = name, .format = &kOtherFormat, .is_unreadable = true};
  return {name, failure.Is(kRefused) ? &kOtherFormat : nullptr, Candidate::State::kForbidden};
}

const Format* FormatOf(const Folder& folder, const std::string& name) {
  const Recognised file = Recognise(folder, name);
  return file.state == Candidate::State::kUnsupported ? nullptr : file.format;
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
    failure.RethrowUnless(kProblemWithFile);
    return {};  // Opening the file will report the error.
  }
}

// Returns the index that lists the shard `name`, going by the naming convention: the index of x-00001-of-00002.ext is
// x.ext.index.json. Throws if that index exists but cannot be read.
std::optional<std::string> FindOwnIndex(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const std::optional<ShardName> shard = ShardName::Parse(WithoutWrapperSuffix(name));
  std::optional<std::string> index = shard ? FindStored(*folder, shard->whole() + ".index.json") : std::nullopt;
  if (!index) return std::nullopt;
  const Input input{folder, *index, folder->Open(*index), runtime};
  if (!input.format.is_index || std::ranges::count(RequireMembers(input), name) == 0) return std::nullopt;
  return index;
}

}  // namespace

FolderScan FolderScan::Of(const FolderPtr& folder, Runtime& runtime) {
  std::vector<FolderEntry> entries = folder->Files();
  FolderScan scan{.folder = folder, .checkpoint = Checkpoint::Among(folder, entries)};
  std::erase_if(entries,
                [](const FolderEntry& file) { return file.name.starts_with('.') || OpensWholeCheckpoint(file.name); });
  std::vector<Recognised> files(entries.size());
  ParallelFor(files.size(), folder->Concurrency(1),
              [&](size_t index) { files[index] = Recognise(*folder, entries[index].name); });
  // Handle shard indexes first, so that the shards that they list are not taken for separate models.
  std::stable_partition(files.begin(), files.end(),
                        [](const auto& file) { return file.format && file.format->is_index; });

  std::set<std::string> claimed;
  std::set<std::string> numbered_sets;
  for (const auto& [name, format, state, is_unreadable] : files) {
    if (format == nullptr || state == Candidate::State::kUnsupported) continue;
    if (format->is_index ? FindSuccessor(folder, name, runtime).has_value() : claimed.contains(name)) continue;
    const std::optional<ShardName> shard = format->members == nullptr ? ShardName::Parse(name) : std::nullopt;
    const bool has_looked = shard && !numbered_sets.insert(shard->Sibling(0)).second;
    const std::vector<std::string> members =
        has_looked ? std::vector<std::string>() : MembersOf(*format, folder, name, runtime);
    claimed.insert(members.begin(), members.end());
    scan.files.push_back(
        {name, members, state, format->RankOf(WithoutSalvagedSuffix(name)), format->holds_other_data(), is_unreadable});
  }
  for (const auto& [name, format, state, is_unreadable] : files) {
    if ((format != nullptr && state != Candidate::State::kUnsupported) || claimed.contains(name)) continue;
    const bool is_damaged = IsUnrecognisableModel(*folder, name);
    if (is_damaged || format != nullptr)
      scan.files.push_back({.name = name, .state = is_damaged ? Candidate::State::kDamaged : state});
  }
  std::ranges::sort(scan.files, NaturalLess, &Candidate::name);
  return scan;
}

std::vector<Candidate> FolderScan::Openable(const Runtime& runtime) const {
  std::vector<Candidate> openable;
  for (const Candidate& file : files) {
    const bool is_forbidden = file.state == Candidate::State::kForbidden;
    if (file.state == Candidate::State::kRecognised || (is_forbidden && IsNamedLikeModelFile(file.name))) {
      openable.push_back(file);
    } else if (is_forbidden) {
      runtime.Warn(folder->Describe(file.name) + ": not allowed to read it, so it may be a model too");
    }
  }
  return openable;
}

bool IsUnrecognisableModel(const Folder& folder, const std::string& name) try {
  if (name.starts_with('.') || OpensWholeCheckpoint(name)) return false;
  if (MatchesGlob(kTensorFlowData, name)) return true;
  if (const std::string intact = WithoutSalvagedSuffix(name); intact != name) return IsNamedLikeModelFile(intact);
  const bool must_be_model = IsModelOnlyName(name) || name.ends_with(".tmpack");
  if (!must_be_model && !IsNamedLikeModelFile(name)) return false;
  const Probe probe(folder.Open(name));
  if (!must_be_model) return IsLfsPointer(probe.head);
  const Refusal* refusal = FindRefusal(probe);
  const bool is_plain_pickle = probe.head.starts_with('\x80');
  return refusal != nullptr ? refusal->kind == kMalformed : !is_plain_pickle;
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  return true;
}

std::string MainFileOf(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const Format* own = FormatOf(*folder, name);
  if (own != nullptr && own->is_index) return ResolveStaleIndex(folder, name, runtime);
  if (own != nullptr && own->members != nullptr) return name;
  if (std::optional<std::string> index = FindOwnIndex(folder, name, runtime)) return *std::move(index);
  if (!folder->CanList()) return name;
  for (const FolderEntry& file : folder->Files()) {
    // Look for a shard index that lists `name`. If `name` has a known format, try only JSON files as the index, so that
    // opening one model does not open every file in the folder. A file of unknown format may be a shard of raw bytes,
    // whose index need not be JSON, so in that case try every file.
    if (own != nullptr && !MatchesGlob(folder->is_remote() ? "*index*.json*" : "*.json*", file.name)) continue;
    const Format* format = FormatOf(*folder, file.name);
    if (format == nullptr || !format->is_index) continue;
    const std::vector<std::string> members = MembersOf(*format, folder, file.name, runtime);
    if (std::ranges::count(members, name) > 0) return file.name;
  }
  return name;
}

}  // namespace tensormount
