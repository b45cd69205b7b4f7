#include "formats/orbax/steps.h"

#include <map>
#include <set>

#include "base/text.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/json_input.h"
#include "formats/orbax/ocdbt.h"

namespace tensormount::orbax {
namespace {

constexpr const char* kStepMetadata = "_CHECKPOINT_METADATA";
constexpr const char* kCommitFile = "commit_success.txt";
// The usual names of the subfolder that holds a step's weights, as used by Orbax's guides, Flax, MaxText and Tunix.
// They are in order of preference: names for the weights alone come before names for a whole training state.
constexpr std::array kUsualItems = {"params", "model", "model_params", "state", "train_state", "items", "default"};

// On a disk, Orbax writes under a temporary name and renames the folder when it is done.
bool HasTemporaryName(const Folder& folder) {
  const Path path(Trimmed(folder.Describe(""), "/"));
  return path.filename().native().find(".orbax-checkpoint-tmp") != std::string::npos ||
         path.parent_path().filename().native().find(".orbax-checkpoint-tmp") != std::string::npos;
}

JsonInput ReadStepMetadata(const Folder& step) {
  const SourcePtr file = step.Open(kStepMetadata);
  return {*file, {0, file->size()}, "the checkpoint's metadata"};
}

// Whether the step's metadata shows that its save started but was never committed. This is how an unfinished save looks
// in a cloud bucket, where Orbax writes under the final name. Older versions of Orbax record neither the start nor the
// commit, so their steps count as finished.
bool LacksCommit(const Folder& folder) {
  if (!folder.Find(kStepMetadata) || folder.Find(kCommitFile)) return false;
  const JsonInput metadata = ReadStepMetadata(folder);
  return metadata.root()["init_timestamp_nsecs"].is_number() && !metadata.root()["commit_timestamp_nsecs"].is_number();
}

std::vector<std::string> SubfoldersOf(const Folder& folder) {
  std::vector<std::string> names;
  for (const FolderEntry& entry : folder.CanList() ? folder.List("") : std::vector<FolderEntry>()) {
    if (entry.is_folder) names.push_back(entry.name);
  }
  return names;
}

// Whether `handler` names an Orbax handler class that saves a pytree of arrays. Other handlers save JSON, metrics or
// the state of a data loader.
bool IsHandlerOfTrees(simdjson::dom::element handler) {
  std::string_view name;
  return handler.get(name) == simdjson::SUCCESS &&
         (name.ends_with(".StandardCheckpointHandler") || name.ends_with(".PyTreeCheckpointHandler") ||
          name.ends_with(".PyTreeHandler"));
}

// Returns the subfolders that hold pytrees, according to the step's metadata. An empty name means that the step's own
// folder holds the pytree.
std::set<std::string> RecordedTrees(const Folder& step) {
  if (!step.Find(kStepMetadata)) return {};
  const JsonInput metadata = ReadStepMetadata(step);
  simdjson::dom::element handlers;
  if (metadata.root()["item_handlers"].get(handlers) != simdjson::SUCCESS) return {};
  if (IsHandlerOfTrees(handlers)) return {""};
  simdjson::dom::object by_item;
  if (handlers.get(by_item) != simdjson::SUCCESS) return {};
  std::set<std::string> trees;
  for (const auto [item, handler] : by_item) {
    if (IsHandlerOfTrees(handler)) trees.emplace(item);
  }
  return trees;
}

void RequireTree(const Folder& step, const std::string& item) {
  const std::string metadata = JoinPath(item, kTreeMetadata);
  if (!step.Find(metadata)) FailIncomplete(step, metadata);
}

std::optional<std::string> ChooseItem(const std::set<std::string>& trees) {
  for (const char* usual : kUsualItems) {
    if (trees.contains(usual)) return usual;
  }
  return trees.size() == 1 ? std::optional(*trees.begin()) : std::nullopt;
}

// Returns the subfolders that are named like training steps, keyed by step number, highest first.
std::multimap<uint64_t, std::string, std::greater<>> NumberedFolders(const Folder& folder) {
  std::multimap<uint64_t, std::string, std::greater<>> steps;
  for (const std::string& name : SubfoldersOf(folder)) {
    // Accept only these prefixes. In other names, a final number may be a model's size or version rather than a step.
    for (const char* prefix : {"", "checkpoint_", "ckpt_", "step_"}) {
      if (const std::optional<uint64_t> number = NumberIn(name, prefix, "")) steps.emplace(*number, name);
    }
  }
  return steps;
}

// Throws if the subfolder `name` of `run` is a damaged training step. Call this for a subfolder that is numbered like a
// step but has no Orbax metadata. The subfolder counts as damaged if it is empty or contains other Orbax files. Any
// other subfolder is assumed to be unrelated.
void RequireNotDamagedStep(const Folder& run, const std::string& name) {
  const std::vector<FolderEntry> entries = run.List(name);
  const auto is_orbaxs = [](const FolderEntry& entry) {
    return entry.name == "d" || entry.name.find("ocdbt") != std::string::npos ||
           std::ranges::count(kUsualItems, entry.name) > 0;
  };
  if (entries.empty() || std::ranges::any_of(entries, is_orbaxs)) FailIncomplete(run, JoinPath(name, kStepMetadata));
}

}  // namespace

bool IsStep(const Folder& folder) {
  if (folder.Find(kStepMetadata) || folder.Find(kTreeMetadata)) return true;
  // Older versions of Orbax write metadata only in a step's subfolders. Check the subfolders that usually hold the
  // weights, such as params/.
  return std::ranges::any_of(SubfoldersOf(folder), [&](const std::string& item) {
    return std::ranges::count(kUsualItems, item) > 0 && folder.Find(JoinPath(item, kTreeMetadata));
  });
}

void FailIncomplete(const Folder& folder, const std::string& name) {
  throw Error(kAbsent, folder.Describe(name), "this is missing, so the save or the copy did not finish",
              "copy the folder again, or use an earlier step");
}

void RequireFinished(const Folder& folder) {
  const bool is_temporary = HasTemporaryName(folder);
  if (!is_temporary && !LacksCommit(folder)) return;
  throw Error(kAbsent, folder.Describe(""),
              is_temporary ? "this is Orbax's temporary folder, so the save did not finish"
                           : "Orbax has recorded no commit, so the save did not finish",
              "wait for it, or use an earlier step");
}

void RequireWholeStep(const Folder& folder) {
  if (!IsStep(folder)) return;
  RequireFinished(folder);
  for (const std::string& item : RecordedTrees(folder)) RequireTree(folder, item);
}

std::optional<std::string> FindWeightsItem(const Folder& step) {
  if (!IsStep(step)) return std::nullopt;
  RequireFinished(step);
  // Include every subfolder that the metadata lists, even if the subfolder does not exist. A missing weights subfolder
  // then causes an error. Otherwise we might serve the optimiser's state as the weights.
  std::set<std::string> trees = RecordedTrees(step);
  for (const std::string& item : SubfoldersOf(step)) {
    if (step.Find(JoinPath(item, kTreeMetadata)) || step.Find(JoinPath(item, kOcdbtManifest))) trees.insert(item);
  }
  std::optional<std::string> item = trees.contains("") ? "" : ChooseItem(trees);
  if (item) RequireTree(step, *item);
  return item;
}

std::optional<std::string> FindLatestStep(const Folder& folder) {
  // After this many numbered folders that are not Orbax steps, assume that Orbax did not write `folder`. Stopping early
  // saves requests to remote storage.
  constexpr size_t kMaxOtherFolders = 8;
  std::vector<std::string> others;
  for (const auto& [number, name] : NumberedFolders(folder)) {
    const FolderPtr step = folder.Subfolder(name);
    if (!IsStep(*step)) {
      others.push_back(name);
      if (others.size() > kMaxOtherFolders) break;
    } else if (!LacksCommit(*step)) {
      for (const std::string& later : others) RequireNotDamagedStep(folder, later);
      return name;
    }
  }
  return std::nullopt;
}

void RequireNoLostStep(const Folder& run) {
  std::vector<std::string> others;
  const auto numbered = NumberedFolders(run);
  for (const auto& [number, name] : numbered) {
    if (!IsStep(*run.Subfolder(name))) others.push_back(name);
  }
  if (others.size() == numbered.size()) return;
  for (const std::string& name : others) RequireNotDamagedStep(run, name);
}

}  // namespace tensormount::orbax
