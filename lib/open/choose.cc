#include "open/choose.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "open/candidates.h"
#include "open/place.h"
#include "open/standard_names.h"

namespace tensormount {
namespace {

bool MatchesAny(const std::string& name, std::initializer_list<const char*> globs) {
  return std::ranges::any_of(globs, [&](const char* glob) { return MatchesGlob(glob, name); });
}

bool IsSideFile(const std::string& name) {
  return MatchesAny(name,
                    {"*.npy", "training_args.bin", "optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth"});
}

// Of the secondary formats.
bool IsSurelyModel(const std::string& name) {
  return MatchesAny(name, {"*.keras", "*.tflite", "*.nemo", "*.index", "*model*.h5*", "*.weights.*", "*model*.msgpack*",
                           "saved_model.pb"});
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

// Of files that would each be read alone.
void RequireNoPartOfSet(const Folder& folder, std::span<const std::string> names) {
  const std::optional<ShardName> shard = ShardName::Parse(names.front());
  const auto is_part = [&](const std::string& name) {
    const std::optional<ShardName> other = ShardName::Parse(name);
    return other && other->Sibling(0) == shard->Sibling(0);
  };
  if (!shard || shard->count > kMostShards || !std::ranges::all_of(names, is_part)) return;
  shard->RequireAllIn(folder, 1);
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

std::string ChosenAmong(const Folder& folder, const std::string& chosen, std::vector<std::string> others,
                        Runtime& runtime) {
  if (std::erase(others, chosen) > 0 && !others.empty())
    runtime.Note(fmt::format("using {}, not {}", folder.Describe(chosen), Listed(others)));
  return chosen;
}

std::string ChooseSecondary(const Folder& folder, std::vector<std::string> names, Runtime& runtime) {
  // Weights that are damaged, or were never downloaded, are no reason to serve something else.
  for (const FolderEntry& file : names.empty() ? std::vector<FolderEntry>() : folder.Files()) {
    const bool is_other = std::ranges::count(names, file.name) == 0 && !MatchesGlob(kTensorFlowData, file.name);
    if (is_other && IsUnrecognisableModel(folder, file.name)) return file.name;
  }
  if (const std::optional<std::string> latest = FindLatestBundle(folder))
    return ChosenAmong(folder, *latest, names, runtime);
  if (std::ranges::count(names, "saved_model.pb") > 0) return ChosenAmong(folder, "saved_model.pb", names, runtime);
  if (std::ranges::count_if(names, IsSurelyModel) == 1)
    return ChosenAmong(folder, *std::ranges::find_if(names, IsSurelyModel), names, runtime);
  if (names.empty()) names = FindUnlikely(folder);
  if (names.empty()) ExplainNoModel(folder);
  if (names.size() > 1) throw SeveralModels(folder, names);
  return names.front();
}

}  // namespace

Error SeveralModels(const Folder& folder, std::span<const std::string> names) {
  return {kSeveralModels,
          folder.Describe(""),
          fmt::format("it holds {} models: {}", names.size(), Listed(names)),
          {"name one, or choose it with ", Term::kModelOption}};
}

std::string ChooseModel(const FolderPtr& folder, Runtime& runtime) {
  std::vector<std::string> names;
  std::vector<std::string> all;
  const auto look_at_all = [&] {
    for (const Candidate& one : FindCandidates(folder, runtime)) {
      all.push_back(one.name);
      if (!one.is_secondary) names.push_back(one.name);
    }
  };
  if (!folder->is_remote()) look_at_all();
  if (const auto whole = names.empty() ? std::nullopt : Checkpoint::In(folder);
      whole && whole->format->outranks_files) {
    runtime.Note(fmt::format("using {}, not {}", folder->Describe(""), Listed(names)));
    return kCheckpoint;
  }
  // By name, so that damaged standard weights are an error and not a reason to serve something else.
  if (const std::optional<std::string> standard = FindStandardModel(*folder))
    return ChosenAmong(*folder, OrSuccessor(folder, *standard, runtime), names, runtime);
  if (folder->is_remote() && (folder->CanList() || !Checkpoint::In(folder))) look_at_all();
  if (const std::optional<std::string> checkpoint = ChooseCheckpoint(folder, names, runtime)) return *checkpoint;
  if (names.empty() || (std::ranges::all_of(names, IsSideFile) && std::ranges::any_of(all, IsSurelyModel)))
    return ChooseSecondary(*folder, all, runtime);
  if (names.size() == 1) return ChosenAmong(*folder, names.front(), all, runtime);
  RequireNoPartOfSet(*folder, names);
  throw SeveralModels(*folder, names);
}

Holding HoldingOf(const FolderPtr& folder, Runtime& runtime) {
  if (FindStandardModel(*folder) || Checkpoint::In(folder) || FindLatestStep(*folder)) return Holding::kModel;
  const std::vector<Candidate> candidates = FindCandidates(folder, runtime);
  if (candidates.empty()) return Holding::kNothing;
  return std::ranges::all_of(candidates, IsSideFile, &Candidate::name) ? Holding::kSideFiles : Holding::kModel;
}

}  // namespace tensormount
