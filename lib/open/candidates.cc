#include "open/candidates.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "open/place.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

// Safetensors first, as in Hugging Face's loaders. Unlike them, an index before a single file.
constexpr std::array kStandardNames = {
    "model.safetensors.index.json",
    "model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
};

// Stands for a pack, and for a file too damaged to tell. Neither is read through the table of formats.
constexpr Format kOther = {};

// Stands for a file that we may not read.
constexpr Format kForbidden = {};

// Null for what is no model. If nothing else is one either, opening it will say why.
const Format* FormatOf(const Folder& folder, const std::string& name, bool with_unsupported = false) {
  try {
    const SourcePtr file = folder.Open(name);
    const Probe probe(file);
    if (const Format* format = Identify(probe)) return format;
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
  if (format.members == nullptr) return {};
  try {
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
  for (const auto& [name, format] : recognised) {
    if (claimed.contains(name) && !format->is_index) continue;
    const Candidate& added = candidates.emplace_back(Candidate{name, MembersOf(*format, folder, name, runtime)});
    claimed.insert(added.members.begin(), added.members.end());
  }
  std::ranges::sort(candidates, NaturalLess, &Candidate::name);
  return candidates;
}

bool IsUnrecognisableModel(const Folder& folder, const std::string& name) try {
  constexpr std::array kExtensions = {".safetensors", ".gguf", ".onnx", ".npy", ".npz",   ".pt",
                                      ".pth",         ".ckpt", ".sdnb", ".sdz", ".tmpack"};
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

std::optional<std::string> FindStandardModel(const Folder& folder) {
  for (const char* standard : kStandardNames) {
    if (std::optional<std::string> found = FindStored(folder, standard)) return found;
  }
  return std::nullopt;
}

std::string ChooseModel(const FolderPtr& folder, Runtime& runtime) {
  std::vector<std::string> names;
  const auto look_at_all = [&] {
    for (const Candidate& candidate : FindCandidates(folder, runtime)) names.push_back(candidate.name);
  };
  if (!folder->is_remote()) look_at_all();
  if (const auto whole = names.empty() ? std::nullopt : Checkpoint::In(folder);
      whole && whole->format->outranks_files) {
    runtime.Note(fmt::format("using {}, not {}", folder->Describe(""), Listed(names)));
    return kCheckpoint;
  }
  // By name, so that damaged standard weights are an error and not a reason to serve something else.
  if (const std::optional<std::string> chosen = FindStandardModel(*folder)) {
    if (std::erase(names, *chosen) > 0 && !names.empty()) {
      runtime.Note(fmt::format("using {}, not {}", folder->Describe(*chosen), Listed(names)));
    }
    return *chosen;
  }
  if (folder->is_remote() && (folder->CanList() || !Checkpoint::In(folder))) look_at_all();
  if (const std::optional<std::string> checkpoint = ChooseCheckpoint(folder, names, runtime)) return *checkpoint;
  if (names.size() == 1) return names.front();
  if (names.empty()) ExplainNoModel(*folder);
  throw Error(kUnsupported, folder->Describe(""), fmt::format("it holds {} models: {}", names.size(), Listed(names)),
              {"name one, or choose it with ", Term::kModelOption});
}

std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  if (name == kCheckpoint || OpensWholeCheckpoint(name)) return kCheckpoint;
  const Format* own = FormatOf(*folder, name);
  if (own != nullptr && (own->is_index || own->members != nullptr)) return name;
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
