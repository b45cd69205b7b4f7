#include "open/choose.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/training_run.h"
#include "formats/orbax/steps.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "open/scan.h"
#include "open/standard_names.h"

namespace tensormount {
namespace {

using Names = std::vector<std::string>;

Names NamesOf(std::span<const Candidate> candidates, Rank least) {
  Names names;
  for (const Candidate& one : candidates) {
    if (one.rank >= least) names.push_back(one.name);
  }
  return names;
}

// Whether the file might hold training state, such as the optimiser's, instead of weights. Trainers use these
// extensions for both.
bool MayBeTrainersState(const std::string& name) {
  return name.ends_with(".pt") || name.ends_with(".pth") || name.ends_with(".bin");
}

// Looks for a model that is not a single file in the folder: a distributed checkpoint, a subfolder of weights, or the
// latest training step. Returns nullopt if there is none. Also returns nullopt if `models` has exactly one file, and
// that file is the better choice.
std::optional<ChosenModel> ChooseCheckpoint(const FolderScan& scan, std::span<const std::string> models,
                                            Runtime& runtime) {
  const Folder& folder = *scan.folder;
  const bool is_lone = models.size() == 1;
  const auto report = [&](const std::string& subfolder) {
    if (is_lone || !subfolder.empty())
      runtime.Note("using " + folder.Describe(subfolder) + (is_lone ? ", not " + models.front() : ""));
  };
  if (is_lone && !MayBeTrainersState(models.front())) return std::nullopt;
  if (scan.checkpoint) {
    if (!is_lone || !scan.checkpoint->Has(models.front())) report("");
    return ChosenModel();
  }
  if (const std::optional<std::string> weights = FindWeightsFolder(folder)) {
    report(*weights);
    return ChosenModel{*weights};
  }
  const bool is_final_model = is_lone && models.front().find("model") != std::string::npos;
  const std::optional<std::string> step = is_final_model ? std::nullopt : FindLatestStep(folder);
  if (!step) return std::nullopt;
  const ChosenModel inside = ChooseModel(folder.Subfolder(*step), runtime);
  if (inside.file && MayBeTrainersState(*inside.file) && inside.file->find("model") == std::string::npos) {
    throw Error(kAbsent, folder.Describe(*step), "the latest step has no weights, but only " + *inside.file,
                {"choose another with ", Term::kModelOption});
  }
  report(*step);
  return ChosenModel{JoinPath(*step, inside.subfolder), inside.file};
}

// `names` are files that would each open as a separate model. Throws if they are really shards of one incomplete set.
void RequireNoIncompleteSet(const Folder& folder, std::span<const std::string> names) {
  const std::optional<ShardName> shard = ShardName::Parse(names.front());
  const auto is_part = [&](const std::string& name) {
    const std::optional<ShardName> other = ShardName::Parse(name);
    return other && other->Sibling(0) == shard->Sibling(0);
  };
  if (!shard || shard->count > kMaxShards || !std::ranges::all_of(names, is_part)) return;
  shard->RequireAllIn(folder, 1);
}

// If the folder has exactly one file and its format is recognised, returns that file, even if it does not look like a
// model.
std::vector<std::string> FindOnlyFile(const Folder& folder) {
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

// Tells the user which other candidates, of rank `least` or higher, were not chosen.
ChosenModel ReportChoice(const Folder& folder, const std::string& chosen, std::vector<Candidate> candidates, Rank least,
                         Runtime& runtime) {
  // A damaged vocab.txt, for example, is a candidate only because it could not be identified.
  std::erase_if(candidates,
                [](const Candidate& file) { return file.is_unreadable && !IsNamedLikeModelFile(file.name); });
  Names others = NamesOf(candidates, least);
  if (std::erase(others, chosen) > 0 && !others.empty())
    runtime.Note(fmt::format("using {}, not {}", folder.Describe(chosen), Listed(others)));
  return {"", chosen};
}

// Returns the files that are most likely to be the folder's main model, judging by their `Rank`.
Names HighestRankedFiles(const FolderScan& scan, std::span<const Candidate> openable) {
  Names names = NamesOf(openable, Rank::kModel);
  const auto is_bundle = [](const std::string& name) { return name.ends_with(".index"); };
  if (names.empty() || std::ranges::any_of(names, is_bundle)) {
    if (const std::optional<std::string> latest = FindLatestBundle(*scan.folder)) {
      std::erase_if(names, is_bundle);
      names.push_back(*latest);
    }
  }
  const auto is_surely_model = [&](const std::string& name) {
    const auto file = std::ranges::find(openable, name, &Candidate::name);
    return file == openable.end() || !file->may_be_other_data;
  };
  if (std::ranges::any_of(names, is_surely_model) || openable.empty()) return names;
  // No file is certainly a model. If some file is named like a model but is damaged or was never downloaded, choose
  // that file. The user then gets an error, instead of silently getting some auxiliary file as the model.
  for (const Candidate& file : scan.files) {
    if (file.state == Candidate::State::kDamaged && !MatchesGlob(kTensorFlowData, file.name)) return {file.name};
  }
  return !names.empty() ? names : NamesOf(openable, std::ranges::max(openable, {}, &Candidate::rank).rank);
}

}  // namespace

Error SeveralModels(const Folder& folder, std::span<const std::string> names) {
  return {kSeveralModels,
          folder.Describe(""),
          fmt::format("it holds {} models: {}", names.size(), Listed(names)),
          {"name one, or choose it with ", Term::kModelOption}};
}

ChosenModel ChooseModel(const FolderPtr& folder, Runtime& runtime) {
  // Look for a standard name such as model.safetensors, without checking the file's content. If that file is damaged,
  // the user must get an error, not another file in its place.
  const std::optional<std::string> standard = FindStandardModel(*folder);
  // On a server, skip the scan of the other files, because each file that is examined costs a request.
  if (standard && folder->is_remote()) return {"", ResolveStaleIndex(folder, *standard, runtime)};
  if (folder->is_remote() && !folder->CanList() && Checkpoint::In(folder)) return {};

  const FolderScan scan = FolderScan::Of(folder, runtime);
  const std::vector<Candidate> openable = scan.Openable(runtime);
  const Names models = NamesOf(openable, Rank::kModel);
  if (scan.checkpoint && scan.checkpoint->format->outranks_files) {
    if (!models.empty()) runtime.Note(fmt::format("using {}, not {}", folder->Describe(""), Listed(models)));
    return {};
  }
  if (standard)
    return ReportChoice(*folder, ResolveStaleIndex(folder, *standard, runtime), openable, Rank::kModel, runtime);
  if (const std::optional<ChosenModel> checkpoint = ChooseCheckpoint(scan, models, runtime)) return *checkpoint;
  Names names = HighestRankedFiles(scan, openable);
  if (names.empty()) names = FindOnlyFile(*folder);
  if (names.empty()) ExplainNoModel(*folder);
  if (names.size() == 1) return ReportChoice(*folder, names.front(), openable, Rank::kSideFile, runtime);
  RequireNoIncompleteSet(*folder, names);
  throw SeveralModels(*folder, names);
}

FolderContents ClassifyFolder(const FolderPtr& folder, Runtime& runtime) {
  const FolderScan scan = FolderScan::Of(folder, runtime);
  if (FindStandardModel(*folder) || scan.checkpoint || orbax::IsStep(*folder) || FindLatestStep(*folder))
    return FolderContents::kModel;
  const std::vector<Candidate> openable = scan.Openable(runtime);
  if (openable.empty()) return FolderContents::kNothing;
  return NamesOf(openable, Rank::kData).empty() ? FolderContents::kSideFiles : FolderContents::kModel;
}

}  // namespace tensormount
