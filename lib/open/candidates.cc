#include "open/candidates.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/text.h"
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
  } catch (const CheckError&) {
    return &kOther;
  } catch (const SystemError& failure) {
    failure.RethrowUnless({kAbsent, kRefused, kDamaged});
    return failure.kind() == kAbsent ? nullptr : failure.kind() == kRefused ? &kForbidden : &kOther;
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent, kRefused, kDamaged, kUnsupported});
    return failure.kind() == kRefused ? &kForbidden : nullptr;
  }
}

std::vector<std::string> RequireMembers(const Input& input) {
  std::vector<std::string> members = input.format.members(input);
  for (std::string& member : members) member = FindStored(*input.folder, member).value_or(member);
  return members;
}

std::vector<std::string> MembersOf(const Format& format, const FolderPtr& folder, const std::string& name,
                                   Runtime& runtime) {
  try {
    if (format.members == nullptr)
      return format.read != nullptr ? NumberedSet(*folder, name) : std::vector<std::string>();
    return RequireMembers({folder, name, folder->Open(name), runtime});
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent, kRefused, kDamaged, kUnsupported});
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

// Trainers keep the rest of their state in such files, beside a checkpoint.
bool MayBeTrainersState(const std::string& name) {
  return name.ends_with(".pt") || name.ends_with(".pth") || name.ends_with(".bin");
}

// None if the folder has none, or if its one model comes first.
std::optional<std::string> ChooseCheckpoint(const FolderPtr& folder, std::span<const std::string> models,
                                            Runtime& runtime) {
  const bool is_lone = models.size() == 1;
  const auto chosen = [&](const std::string& subfolder, const std::string& name) {
    if (is_lone || !subfolder.empty()) {
      runtime.Note("using " + folder->Describe(subfolder) + (is_lone ? ", not " + models.front() : ""));
    }
    return JoinPath(subfolder, name);
  };
  const std::optional<Checkpoint> checkpoint = Checkpoint::In(folder);
  if (is_lone && !MayBeTrainersState(models.front()) && !(checkpoint && checkpoint->format->outranks_files))
    return std::nullopt;
  if (checkpoint) return is_lone && checkpoint->Has(models.front()) ? kCheckpoint : chosen("", kCheckpoint);
  if (const std::optional<std::string> weights = FindWeightsFolder(*folder)) return chosen(*weights, kCheckpoint);
  const std::optional<std::string> step = is_lone ? std::nullopt : FindLatestStep(*folder);
  if (!step) return std::nullopt;
  const std::string name = ChooseModel(folder->Subfolder(*step), runtime);
  if (MayBeTrainersState(name) && name.find("model") == std::string::npos) {
    throw Error(kAbsent, folder->Describe(*step), "the latest step has no weights, but only " + name,
                {"choose another with ", Term::kModelOption});
  }
  return chosen(*step, name);
}

// An index that is stale gives way, with a warning.
std::string OrSuccessor(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const std::optional<std::string> successor = FindSuccessor(folder, name, runtime);
  if (successor)
    runtime.Warn(fmt::format("{}: none of its shards is there, so {} is read", folder->Describe(name), *successor));
  return successor.value_or(name);
}

// TensorFlow keeps a note of which of a folder's checkpoints is the latest.
std::optional<std::string> FindLatestBundle(const Folder& folder) {
  constexpr std::string_view kStart = "model_checkpoint_path: \"";
  const std::optional<FolderEntry> entry = folder.Find("checkpoint");
  if (!entry || entry->is_folder) return std::nullopt;
  const std::string note(folder.Open("checkpoint")->Head(4 * kKiB).text());
  if (!note.starts_with(kStart)) return std::nullopt;
  // It may be the absolute path that it was saved to.
  return Path(note.substr(kStart.size(), note.find('"', kStart.size()) - kStart.size())).filename().native() + ".index";
}

// Of files that would each be read alone.
void RequireNoPartOfSet(const Folder& folder, std::span<const std::string> names) {
  const std::optional<ShardName> shard = ShardName::Parse(names.front());
  const auto is_part = [&](const std::string& name) {
    const std::optional<ShardName> other = ShardName::Parse(name);
    return other && other->Sibling(0) == shard->Sibling(0);
  };
  if (!shard || shard->count > kMostShards || !std::ranges::all_of(names, is_part)) return;
  for (uint64_t number = 1; number <= shard->count; ++number) {
    if (folder.Find(shard->Sibling(number))) continue;
    throw Error(kAbsent, folder.Describe(shard->Sibling(number)), "this part of a set is missing", "download it too");
  }
}

// A folder's only file is meant, however it looks.
std::vector<std::string> FindUnlikely(const Folder& folder) {
  const std::vector<FolderEntry> files = folder.Files();
  if (files.size() != 1 || Identify(Probe(folder.Open(files.front().name))) == nullptr) return {};
  return {files.front().name};
}

[[noreturn]] void ExplainNoModel(const Folder& folder) {
  for (const FolderEntry& file : folder.Files()) {
    const Probe probe(folder.Open(file.name));
    if (const Refusal* refusal = FindRefusal(probe); refusal != nullptr && refusal->stands_for_model) {
      RequireFormat(probe);
    }
  }
  std::vector<std::string> subfolders;
  for (const FolderEntry& entry : folder.List("")) {
    if (entry.is_folder && !entry.name.starts_with('.')) subfolders.push_back(entry.name);
  }
  std::ranges::sort(subfolders, NaturalLess);
  throw Error(kAbsent, folder.Describe(""), "there is no model directly in this folder",
              subfolders.empty() ? Remedy("check that its weights have been downloaded")
                                 : Remedy("choose a subfolder with ", Term::kModelOption, ": " + Listed(subfolders)));
}

}  // namespace

std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime, Candidates which) {
  std::vector<FolderEntry> files = folder->Files();
  std::erase_if(files, [](const FolderEntry& file) { return OpensWholeCheckpoint(file.name); });
  std::vector<std::pair<std::string, const Format*>> recognised(files.size());
  ParallelFor(files.size(), folder->is_remote() ? runtime.threads : 1, [&](size_t index) {
    const std::string& name = files[index].name;
    recognised[index] = {
        name, name.starts_with('.') ? nullptr : FormatOf(*folder, name, which == Candidates::kAndUnsupported)};
  });
  std::erase_if(recognised, [&](const auto& file) {
    const bool is_left_out = file.second == &kForbidden && which == Candidates::kReadable;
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
  if (name.starts_with('.') || OpensWholeCheckpoint(name) ||
      std::ranges::count(kExtensions, Path(name).extension()) == 0)
    return false;
  const Probe probe(folder.Open(name));
  const Refusal* refusal = FindRefusal(probe);
  const bool is_plain_pickle = probe.head.starts_with('\x80');
  return refusal != nullptr ? refusal->kind == kDamaged : !is_plain_pickle;
} catch (const Error& failure) {
  failure.RethrowUnless({kAbsent, kRefused, kDamaged, kUnsupported});
  return true;
}

SeveralModels::SeveralModels(const Folder& folder, std::span<const std::string> names)
    : Error(kUnsupported, folder.Describe(""), fmt::format("it holds {} models: {}", names.size(), Listed(names)),
            {"name one, or choose it with ", Term::kModelOption}) {}

std::string ChooseModel(const FolderPtr& folder, Runtime& runtime) {
  std::vector<std::string> names;
  std::vector<std::string> secondary;
  const auto look_at_all = [&] {
    for (const Candidate& one : FindCandidates(folder, runtime))
      (one.is_secondary ? secondary : names).push_back(one.name);
  };
  const auto chosen_among = [&](const std::string& chosen, std::vector<std::string> others) {
    if (std::erase(others, chosen) > 0 && !others.empty())
      runtime.Note(fmt::format("using {}, not {}", folder->Describe(chosen), Listed(others)));
    return chosen;
  };
  if (!folder->is_remote()) look_at_all();
  if (const auto whole = names.empty() ? std::nullopt : Checkpoint::In(folder);
      whole && whole->format->outranks_files) {
    runtime.Note(fmt::format("using {}, not {}", folder->Describe(""), Listed(names)));
    return kCheckpoint;
  }
  // By name, so that damaged standard weights are an error and not a reason to serve something else.
  if (const std::optional<std::string> standard = FindStandardModel(*folder))
    return chosen_among(OrSuccessor(folder, *standard, runtime), names);
  if (folder->is_remote() && (folder->CanList() || !Checkpoint::In(folder))) look_at_all();
  if (const std::optional<std::string> checkpoint = ChooseCheckpoint(folder, names, runtime)) return *checkpoint;
  if (names.size() == 1) {
    secondary.push_back(names.front());
    return chosen_among(names.front(), secondary);
  }
  if (names.empty()) {
    names = secondary;
    if (const std::optional<std::string> latest = FindLatestBundle(*folder)) return chosen_among(*latest, names);
    if (std::ranges::count(names, "saved_model.pb") > 0) return chosen_among("saved_model.pb", names);
  }
  if (names.empty()) names = FindUnlikely(*folder);
  if (names.size() == 1) return names.front();
  if (names.empty()) ExplainNoModel(*folder);
  RequireNoPartOfSet(*folder, names);
  throw SeveralModels(*folder, names);
}

bool HasModel(const FolderPtr& folder, Runtime& runtime) {
  return FindStandardModel(*folder) || Checkpoint::In(folder) || FindLatestStep(*folder) ||
         !FindCandidates(folder, runtime).empty();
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
