#pragma once

#include <optional>

#include "model/assemble.h"
#include "source/runtime.h"

// Distributed checkpoints: models that are a folder's files together, and are told by those files' names.
namespace tensormount {

struct Checkpoint;

struct CheckpointFormat {
  // Those of a folder's names that belong to one, even to one that is unfinished or in a layout that is refused.
  std::vector<std::string> (*find)(std::span<const std::string> names);
  // Reads no tensor data.
  Model (*read)(const Checkpoint&, Runtime&);
  // If its files also open on their own: what to say of one that is only a part. Otherwise each opens the whole.
  std::optional<Skipped> (*describe_part)(const std::string& name) = nullptr;
  // If a part's name says how many there are: the one after it, round to the first.
  std::optional<std::string> (*next_part)(const std::string& name) = nullptr;
  // That belong to it. It cannot be without the first.
  std::array<std::string_view, 2> subfolders{};
  // If it keeps its data in subfolders of no fixed name: whether `name` is one.
  bool (*is_data_folder)(const Folder&, const std::string& name) = nullptr;
  bool outranks_files = false;  // The folder opens as this, whatever other models are in it.
  // If only its files' times can show that two saves are mixed: throws kAmbiguous where they suggest that.
  void (*require_one_save)(const Checkpoint&) = nullptr;
};

struct Checkpoint {
  static std::optional<Checkpoint> In(const FolderPtr& folder);
  static std::optional<Checkpoint> Among(const FolderPtr& folder, std::span<const FolderEntry> files);

  Model Read(Runtime& runtime) const;
  void RequireOneSave(const Runtime& runtime) const;
  bool has_readable_parts() const { return format->describe_part != nullptr; }
  bool Has(const std::string& name) const { return std::ranges::count(names, name) > 0; }
  bool HasDataFolder(const std::string& name) const;
  ModelFile Open(const std::string& name) const;
  [[noreturn]] void FailMissing(const std::string& name) const;

  const CheckpointFormat* format;
  FolderPtr folder;
  std::vector<std::string> names;    // In natural order.
  FolderPtr configuration = folder;  // Where its config.json would be.
};

// Whether a file of this name means nothing without the rest of its checkpoint.
bool OpensWholeCheckpoint(const std::string& name);
// For one that does open on its own.
std::optional<Skipped> DescribePartOfCheckpoint(const std::string& name);

std::optional<std::string> NextPartOfCheckpoint(const std::string& name);

// The subfolder in which trainers keep a step's weights, apart from the rest of its state, if it has a checkpoint.
std::optional<std::string> FindWeightsFolder(const Folder& step);
// The subfolder that a trainer's note in `folder` calls the latest step, or else Orbax's latest finished step.
std::optional<std::string> FindLatestStep(const Folder& folder);

// For the readers: the number in a name like PREFIX12SUFFIX.
std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix);

// For a layout that does not record its number of ranks. `doubt` says why the last one may be missing.
void RequireAllRanksAssumed(const std::string& path, std::string_view doubt, const Runtime& runtime);

// A tensor as its parts describe it. The shape counts as torch does.
struct Mosaic {
  // Adds the tensor to `model`, or lists it as skipped if its boxes do not fill it.
  // With `compares_replicas`, a read fails where ranks that hold the same box differ.
  void AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas = false,
             Skipped::Kind if_gaps = Skipped::Kind::kLost) const;

  std::string name;
  const DType* dtype = nullptr;
  Shape shape;
  Boxes boxes{shape.size()};
};

}  // namespace tensormount
