#include "ops/verify_source.h"

#include <map>
#include <set>

#include "formats/checkpoint/checkpoint.h"
#include "formats/orbax/steps.h"
#include "formats/shard_name.h"
#include "model/limits.h"
#include "open/choose.h"
#include "open/in_archive.h"
#include "open/open.h"
#include "open/scan.h"
#include "open/standard_names.h"

namespace tensormount {
namespace {

// Throws if `name` is one of a numbered set of shards or rank files, and another file of the set is missing. Without an
// index file each shard opens on its own, so opening `name` would not reveal the loss.
void RequireWholeSet(const Folder& folder, const std::string& name) {
  if (const std::optional<std::string> next = NextPartOfCheckpoint(name); next && !folder.Find(*next)) {
    throw Error(kAbsent, folder.Describe(*next), "this rank's file is missing",
                "copy every rank's files into one folder");
  }
  const std::optional<ShardName> shard = ShardName::Parse(name);
  if (!shard || shard->count > kMaxShards) return;
  shard->RequireAllIn(folder, folder.Find(shard->Sibling(0)) ? 0 : 1);
}

Verification VerifyArchive(const Place& place, const FolderPtr& archive, const OpenOptions& options, Runtime& runtime,
                           Job& job, uint64_t depth);

class FolderVerifier {
 public:
  FolderVerifier(FolderPtr root, const OpenOptions& options, Runtime& runtime, Job& job, uint64_t depth = 0)
      : root_(std::move(root)), options_(options), runtime_(runtime), job_(job), depth_(depth) {}

  Verification Run() && {
    entries_ = root_->Walk([&](const FolderEntry& entry) {
      if (!entry.is_folder || !Path(entry.name).filename().native().starts_with('.')) return true;
      result_.other_files.push_back(root_->Describe(entry.name) + "/");
      return false;
    });
    VerifyModelsIn("");
    for (const FolderEntry& entry : entries_) {
      if (entry.is_folder && !IsBlobFolder(entry.name) && !IsInDataFolder(entry.name)) VerifyModelsIn(entry.name);
    }
    if (result_.models.empty()) {
      // OpenModel either explains why there is no model, or finds one that the scan missed.
      const OpenedPtr opened = OpenModel(Place{root_}, options_, runtime_);
      result_.models.push_back(VerifyOpened(*opened, runtime_, job_));
      for (const ModelFile& file : opened->provenance().files) covered_.insert(file.name);
    }
    if (result_.models.size() == 1 && result_.models.front().failure_to_open) {
      std::rethrow_exception(result_.models.front().failure_to_open);
    }
    NoteOtherFiles();
    return std::move(result_);
  }

 private:
  // Whether `path` is a blob directory of a Hugging Face cache. Blobs are verified through the cache's snapshots
  // instead, where they have their real names and sit beside the model's other files.
  bool IsBlobFolder(const Path& path) const {
    const FolderPtr parent = root_->Subfolder(path.parent_path());
    if (path.parent_path().filename() == "blobs") return parent->Find(kSharedBlobsMark).has_value();
    return path.filename() == "blobs" && IsHubRepository(*parent);
  }

  // Whether `path` is inside a checkpoint's folder of raw data chunks. The search for models skips such folders,
  // because a chunk's first bytes may look like a zstd file or a model.
  bool IsInDataFolder(const Path& path) const {
    for (Path folder = path; !folder.empty(); folder = folder.parent_path()) {
      const auto owner = checkpoints_.find(folder.parent_path());
      if (owner != checkpoints_.end() && owner->second.HasDataFolder(folder.filename())) return true;
    }
    return false;
  }

  void VerifyModelsIn(const std::string& path) {
    const FolderPtr folder = root_->Subfolder(path);
    if (const std::optional<std::string> standard = FindStandardModel(*folder)) VerifyModel({folder, *standard}, {});
    const FolderScan scan = FolderScan::Of(folder, runtime_);
    if (scan.checkpoint) {
      checkpoints_.emplace(path, *scan.checkpoint);
      VerifyCheckpoint(*scan.checkpoint);
    } else {
      VerifyOrbaxStep(*folder);
    }
    // The files that look damaged come last. Such a file may really be part of another model, and verifying that model
    // will already have covered the file.
    for (const auto state : {Candidate::State::kRecognised, Candidate::State::kForbidden, Candidate::State::kDamaged}) {
      for (const Candidate& candidate : scan.files) {
        if (candidate.state == state) VerifyModel({folder, candidate.name}, candidate);
      }
    }
    try {
      FindLatestBundle(*folder);
    } catch (const Error& failure) {
      failure.RethrowUnless({kAbsentOrDamaged, kRefused});
      NoteFailure(folder->Describe("checkpoint"), failure);
    }
  }

  // Checks that an Orbax training step has all the subfolders that its metadata lists, and that no step in `folder` has
  // lost its metadata. The directory walk verifies each subfolder that exists, but cannot notice a missing one.
  void VerifyOrbaxStep(const Folder& folder) try {
    orbax::RequireWholeStep(folder);
    orbax::RequireNoLostStep(folder);
  } catch (const Error& failure) {
    failure.RethrowUnless(kProblemWithFile);
    NoteFailure(folder.Describe(""), failure);
  }

  void VerifyCheckpoint(const Checkpoint& checkpoint) {
    const size_t before = result_.models.size();
    const bool has_parts = checkpoint.has_readable_parts();
    VerifyModel(Place::CheckpointIn(checkpoint.folder),
                {.members = has_parts ? std::vector<std::string>() : checkpoint.names});
    if (!has_parts || result_.models.size() == before || !result_.models.back().failure_to_open) return;
    try {
      std::rethrow_exception(result_.models.back().failure_to_open);
    } catch (const Error& failure) {
      if (failure.kind() != kUnsupported) return;
      runtime_.Warn("its files are checked one by one: " + runtime_.Explain(failure));
      result_.models.pop_back();
    }
  }

  void VerifyModel(const Place& place, const Candidate& candidate) {
    const FolderPtr& folder = place.folder;
    if (IsCovered(*folder, place.file)) return;
    covered_.insert(folder->Describe(place.file));
    // Give each model its own cache. If two models contained the same chunk, a shared cache would serve the first
    // model's copy twice, and the second model's copy would go unchecked.
    const RuntimePtr own = runtime_.StartIsolated(true);
    OpenedPtr opened;
    try {
      if (const FolderPtr archive = OpenArchive(folder, place.file, *own)) {
        Verification inside = VerifyArchive(place, archive, options_, *own, job_, depth_ + 1);
        std::ranges::move(inside.models, std::back_inserter(result_.models));
        std::ranges::move(inside.other_files, std::back_inserter(result_.other_files));
        return;
      }
      opened = OpenModel(place, options_, *own);
      RequireWholeSet(*folder, place.file);
    } catch (const Error& failure) {
      failure.RethrowUnless(kProblemWithFile);
      if (candidate.may_be_other_data && failure.Is({kUnsupported, kSeveralModels})) {
        // The file is not a model after all.
        covered_.erase(folder->Describe(place.file));
        return;
      }
      NoteFailure(folder->Describe(place.file), failure);
      for (const std::string& member : candidate.members) covered_.insert(folder->Describe(member));
      return;
    }
    std::vector<Key> identities;
    for (const ModelFile& file : opened->provenance().files) {
      covered_.insert(file.name);
      identities.push_back(file.stored->identity());
    }
    // Revisions of a Hub repository share files, so verify each set of files only once.
    if (!verified_.insert(identities).second) return;
    VerifiedModel& model = result_.models.emplace_back(VerifyOpened(*opened, *own, job_));
    if (!NextPartOfCheckpoint(place.file)) return;
    // This is one rank's file of a distributed checkpoint. Do not report the other ranks' data as skipped, since their
    // files are verified separately.
    std::erase_if(model.skipped, [](const Skipped& one) { return one.scope == Skipped::Scope::kOtherRanks; });
  }

  void NoteFailure(const std::string& name, const Error& failure) {
    result_.models.push_back(
        {.name = name, .damage = {{runtime_.Explain(failure)}}, .failure_to_open = std::current_exception()});
  }

  bool IsCovered(const Folder& folder, const std::string& name) const {
    return covered_.contains(folder.Describe(name));
  }

  void NoteOtherFiles() {
    std::set<FileId> covered_ids;
    for (const FolderEntry& entry : entries_) {
      if (entry.id && IsCovered(*root_, entry.name)) covered_ids.insert(*entry.id);
    }
    for (const FolderEntry& entry : entries_) {
      if (entry.is_folder || IsCovered(*root_, entry.name) || (entry.id && covered_ids.contains(*entry.id))) continue;
      const std::optional<PublishedHash> hash = entry.disk_path.empty() ? std::nullopt : HashToCheck(entry, runtime_);
      if (!hash) {
        result_.other_files.push_back(root_->Describe(entry.name));
        continue;
      }
      if (entry.id) covered_ids.insert(*entry.id);
      CheckOtherFile({ModelFile::Of(root_->Open(entry.name)), *hash});
    }
  }

  // Checks a file such as config.json, which is not part of any model, against its published hash. The result is added
  // to the first model's report.
  void CheckOtherFile(PublishedFile one) {
    VerifiedModel& model = result_.models.front();
    job_.total_bytes += one.file.size;
    try {
      one.hash.Check(*one.file.stored, job_, job_.threads);
      one.matches = true;
    } catch (const Error& damage) {
      damage.RethrowUnless(kDamage);
      model.damage.push_back({runtime_.Explain(damage)});
    }
    model.published.push_back(std::move(one));
  }

  const FolderPtr root_;
  const OpenOptions& options_;
  Runtime& runtime_;
  Job& job_;
  const uint64_t depth_;  // How many archives enclose `root_`.
  std::vector<FolderEntry> entries_;
  std::map<Path, Checkpoint> checkpoints_;  // The checkpoints found so far, keyed by their folders.
  std::set<std::string> covered_;           // The display names of the files handled so far.
  std::set<std::vector<Key>> verified_;
  Verification result_;
};

// Verifies every model in the archive, as for a folder. Then runs the archive's own checks, which are reported with the
// first model.
Verification VerifyArchive(const Place& place, const FolderPtr& archive, const OpenOptions& options, Runtime& runtime,
                           Job& job, uint64_t depth) {
  RequireAtMost(depth, kDeepestArchive, "archives within each other", archive->Describe(""));
  try {
    FindModelFolder(archive, runtime);
  } catch (const Error& failure) {
    failure.RethrowUnless(kSeveralModels);  // An archive may hold several models, but must hold at least one.
  }
  Verification result = FolderVerifier(archive, options, runtime, job, depth).Run();
  const std::vector<ModelFile> files = {ModelFile::Of(place.folder->Open(place.file))};
  const Provenance provenance{
      .storage = place.folder->is_remote() ? Provenance::Storage::kServer : Provenance::Storage::kPlainFiles,
      .files = files,
      .originals = FolderOfFiles(files, *place.folder)};
  VerifiedModel whole = VerifyOpened({Model{.other_members = archive}, provenance}, runtime, job);
  for (VerifiedModel& model : result.models) {
    if (!whole.published.empty() && whole.published.front().matches) model.without_checksum = 0;
    for (const Damage& known : model.damage)
      std::erase_if(whole.damage, [&](const Damage& one) { return one.message == known.message; });
  }
  std::ranges::move(whole.damage, std::back_inserter(result.models.at(0).damage));
  std::ranges::move(whole.published, std::back_inserter(result.models.at(0).published));
  return result;
}

}  // namespace

Verification VerifyPlace(const Place& place, const OpenOptions& options, Runtime& runtime, Job& job) {
  const bool is_folder = place.file.empty() && !place.pack;
  if (is_folder && place.folder->CanList()) return FolderVerifier(place.whole(), options, runtime, job).Run();
  if (const FolderPtr archive = place.pack ? nullptr : OpenArchive(place.folder, place.file, runtime))
    return VerifyArchive(place, archive, options, runtime, job, 1);
  Verification result{{VerifyOpened(*OpenModel(place, options, runtime), runtime, job)}};
  if (is_folder) result.other_files.push_back("whatever else is in " + place.folder->Describe(""));
  return result;
}

}  // namespace tensormount
