#include "open/open.h"

#include "base/text.h"
#include "base/wording.h"
#include "formats/advice.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"
#include "formats/read_model.h"
#include "formats/shard_name.h"
#include "model/quantised_data.h"
#include "open/choose.h"
#include "open/in_archive.h"
#include "open/salvaged_file.h"
#include "open/scan.h"
#include "open/single_file.h"
#include "open/standard_names.h"
#include "open/unmerged_lora.h"
#include "source/listed_folder.h"

namespace tensormount {
namespace {

// A name like x-00001-of-00003 implies that the model has other shards. If only this one file was read, adds the
// missing shards to `model.skipped`.
void NoteIfOnlyAShard(const std::string& name, Model& model) {
  const std::optional<ShardName> shard = ShardName::Parse(name);
  const bool is_of_keras = MatchesGlob("*_000[0-9][0-9].weights.h5", name);
  if (model.files.size() > 1 || (!is_of_keras && (!shard || shard->count <= 1))) return;
  model.skipped.push_back({shard ? shard->whole() : "the rest of its set",
                           "this file is named like one shard of it, but the index or another shard is missing",
                           Skipped::Kind::kWeight, Skipped::Scope::kFile});
}

// Throws if a remote file could change unnoticed while it is being read. If every tensor has a checksum there is no
// such risk, because a change would make a checksum fail.
void RequireDetectableChanges(const Model& model, const Runtime& runtime) {
  const auto unpinned =
      std::ranges::find_if(model.files, [](const ModelFile& file) { return file.stored->may_change_unseen(); });
  const auto is_unchecked = [](const Tensor& tensor) {
    return tensor.data->size() > 0 && tensor.data->integrity() == Integrity::kNone;
  };
  if (unpinned == model.files.end() || runtime.options.assume.unchanging ||
      std::ranges::none_of(model.tensors, is_unchecked))
    return;
  throw Error(kAmbiguous, unpinned->name,
              "the server sends no ETag or Last-Modified, so a change during the read would mix two models unnoticed",
              {"download it, or if it will not change, pass ", Term::kAssumeUnchanging});
}

// Extra results of ChooseFile, for use when the chosen model is read.
struct Choice {
  // The folder that contains config.json. Trainers put that file in the training step's folder, in the parent of that
  // folder, or in a huggingface/ subfolder of either.
  FolderPtr configuration;
  bool is_by_folder = false;  // The user named a folder, not a file.
};

Model ReadFile(const Place& place, const Choice& choice, const OpenOptions& options, Runtime& runtime) {
  if (place.is_checkpoint) {
    if (std::optional<Checkpoint> checkpoint = Checkpoint::In(place.folder)) {
      checkpoint->configuration = choice.configuration;
      return checkpoint->Read(runtime);
    }
    throw Error(kAbsent, place.folder->Describe(""), "no distributed checkpoint can be found in this folder",
                "check the path");
  }
  RequireNotSalvaged(*place.folder, place.file);
  const FolderPtr shards = ShardsFolder(place, options, runtime);
  Model model = ReadModel({shards, place.file, place.folder->Open(place.file), runtime});
  NoteIfOnlyAShard(place.file, model);
  if (choice.is_by_folder) CompareWithSingleFile(place.folder, place.file, model, runtime);
  if (std::optional<Skipped> rest = DescribePartOfCheckpoint(place.file))
    model.skipped.insert(model.skipped.begin(), *std::move(rest));
  return model;
}

// Chooses which model to open, and updates `place` to point to it. `place` then gives the model's main file (such as
// its shard index), or the folder of a multi-file checkpoint.
Choice ChooseFile(Place& place, Runtime& runtime) try {
  const FolderPtr named = place.folder;
  const bool is_by_folder = place.file.empty() && !place.is_checkpoint;
  ChosenModel chosen;
  if (is_by_folder) chosen = ChooseModel(named, runtime);
  if (!place.file.empty() && !OpensWholeCheckpoint(place.file)) chosen.file = MainFileOf(named, place.file, runtime);
  place.file = chosen.file.value_or("");
  place.is_checkpoint = !chosen.file;
  if (chosen.subfolder.empty() && chosen.file) return {named, is_by_folder};
  if (!chosen.subfolder.empty()) place.folder = named->Subfolder(chosen.subfolder);
  const Path& step = chosen.subfolder;
  for (const Path& path : {step, step / "huggingface", step.parent_path(), step.parent_path() / "huggingface"}) {
    if (named->Find(path / "config.json")) return {named->Subfolder(path), is_by_folder};
  }
  return {named, is_by_folder};
} catch (const Error& failure) {
  ThrowAdviceOn(failure, *place.folder);
  throw;
}

// Reads the model whose file ChooseFile has chosen. If that file is an archive, reads the only model inside.
Model ReadConfigured(const Place& place, const Choice& choice, const OpenOptions& options, Runtime& runtime,
                     int archives_entered = 0) try {
  const FolderPtr archive = OpenArchive(place.folder, place.file, runtime);
  if (!archive) {
    Model model = ReadFile(place, choice, options, runtime);
    if (!model.configuration.folder) model.configuration.folder = choice.configuration;
    return model;
  }
  RequireAtMost(archives_entered + 1, kDeepestArchive, "archives within each other", archive->Describe(""));
  Place inside{FindModelFolder(archive, runtime)};
  const Choice own_choice = ChooseFile(inside, runtime);
  Model model = ReadConfigured(inside, own_choice, {}, runtime, archives_entered + 1);
  if (model.other_members) model.checks.push_back(CheckOfMembers(model.other_members));
  model.other_members = archive;
  model.files = {ModelFile::Of(place.folder->Open(place.file))};
  return model;
} catch (const Error& failure) {
  ThrowAdviceOn(failure, *place.folder);
  throw;
}

Attributes LimitedByAll(Attributes attributes, const std::vector<ModelFile>& files) {
  for (const ModelFile& file : files) attributes.LimitTo(file.stored->attributes());
  return attributes;
}

OpenedPtr Derive(Model model, Provenance provenance, const OpenOptions& options, Runtime& runtime) {
  MarkQuantisedData(model);
  if (!options.passes.empty()) model.verbatim = nullptr;
  for (const Pass& pass : options.passes) pass(model, runtime);
  if (!options.is_for_pass) NoteUnmergedLora(model, runtime);
  provenance.attributes = LimitedByAll(provenance.attributes, model.inputs);
  return std::make_shared<Opened>(std::move(model), std::move(provenance));
}

// Opens the model inside a pack. If the model cannot be read, the error is stored in the result instead of being
// thrown, so that the pack's files stay accessible.
OpenedPtr OpenPacked(const Place& place, const OpenOptions& options, Runtime& runtime) {
  Provenance provenance = ProvenanceOf(*place.pack);
  provenance.attributes = LimitedByAll(place.pack_attributes, provenance.files);
  Model model;
  try {
    Place inside = place;
    if (inside.file.empty() && !inside.is_checkpoint) inside.folder = EnterSnapshot(place.folder);
    const Choice choice = ChooseFile(inside, runtime);
    model = ReadConfigured(inside, choice, options, runtime);
  } catch (const Error& failure) {
    failure.RethrowUnless(kProblemWithFile);
    return std::make_shared<Opened>(std::current_exception(), runtime.Explain(failure), provenance);
  }
  return Derive(std::move(model), std::move(provenance), options, runtime);
}

}  // namespace

OpenedPtr OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  return OpenModel(LocateWhole(source, options, runtime), options, runtime);
}

OpenedPtr OpenModel(Place place, const OpenOptions& options, Runtime& runtime) {
  const bool is_whole_folder = place.file.empty() && !place.is_checkpoint;
  Choice choice;
  FolderPtr named;
  if (!place.pack) {
    if (is_whole_folder) {
      place.folder = EnterSnapshot(place.folder);
      named = place.folder;
    }
    choice = ChooseFile(place, runtime);
    EnterPack(place, options, runtime);
  }
  if (place.pack) return OpenPacked(place, options, runtime);

  Model model = ReadConfigured(place, choice, options, runtime);
  RequireDetectableChanges(model, runtime);
  const std::optional<FolderEntry> entry = place.is_checkpoint ? std::nullopt : place.folder->Find(place.file);
  Provenance provenance{.files = model.files,
                        .originals = model.other_members,
                        .attributes = LimitedByAll(entry.value_or(FolderEntry()).attributes, model.files)};
  if (place.archive) provenance.files = {*place.archive};
  if (place.folder->is_remote()) {
    provenance.storage = Provenance::Storage::kServer;
    provenance.is_unlisted = is_whole_folder && !place.folder->CanList();
    provenance.originals =
        is_whole_folder && !provenance.is_unlisted ? place.folder : FolderOfFiles(model.files, *place.folder);
  } else if (named && options.shows_folder && named->CanList()) {
    provenance.local_folder = named;
  }
  return Derive(std::move(model), std::move(provenance), options, runtime);
}

Provenance ProvenanceOf(const pack::Pack& pack) {
  return {.storage = Provenance::Storage::kPack,
          .files = pack.shards,
          .checks = pack.checks,
          .originals = pack.files,
          .pack_folder = pack.files->Find("."),
          .bases = pack.BaseNames(),
          .base_files = pack.BaseFiles(),
          .parity = pack.manifest().parity,
          .pin = pack.pin(),
          .healed = [pack] { return pack.Healed(); }};
}

FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside) {
  const auto folder = std::make_shared<ListedFolder>(beside.Describe(""));
  std::string prefix = beside.Describe("x");
  prefix.pop_back();
  for (const ModelFile& file : files) {
    const std::string path = file.name.starts_with(prefix) ? file.name.substr(prefix.size()) : "";
    const std::optional<FolderEntry> entry = IsContainedPath(path) ? beside.Find(path) : std::nullopt;
    folder->Add(entry.value_or(FolderEntry{Path(file.name).filename(), false, file.size}),
                [stored = file.stored] { return stored; });
  }
  return folder;
}

}  // namespace tensormount
