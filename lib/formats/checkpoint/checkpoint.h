#pragma once

// Distributed checkpoints: models that consist of several files in a folder, recognised by the files' names.

#include <optional>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

struct Checkpoint;

struct CheckpointFormat {
  // Returns those of a folder's file names that belong to a checkpoint of this format, even an unfinished or
  // unsupported one.
  std::vector<std::string> (*find)(std::span<const std::string> names);
  // Reads no tensor data.
  Model (*read)(const Checkpoint&, Runtime&);
  // Set if the files can also be opened individually. Describes what is missing when `name` is opened alone. If this is
  // null, opening any one file opens the whole checkpoint.
  std::optional<Skipped> (*describe_part)(const std::string& name) = nullptr;
  // Set if a part's name gives the number of parts. Returns the next part's name, wrapping around to the first.
  std::optional<std::string> (*next_part)(const std::string& name) = nullptr;
  // Subfolders that belong to the checkpoint. The first, if given, must exist.
  std::array<std::string_view, 2> subfolders{};
  // Set if the data is in subfolders with no fixed names. Tests whether `name` is such a subfolder.
  bool (*is_data_folder)(const Folder&, const std::string& name) = nullptr;
  bool outranks_files = false;  // The folder opens as this checkpoint even if it contains other models.
  // Set if only timestamps can reveal a mixture of two saves. Throws kAmbiguous if they suggest one.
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

// Whether opening a file with this name opens the whole checkpoint that it belongs to.
bool OpensWholeCheckpoint(const std::string& name);
// For a checkpoint file that can be opened alone: what is then missing, and the name of the next part.
std::optional<Skipped> DescribePartOfCheckpoint(const std::string& name);

std::optional<std::string> NextPartOfCheckpoint(const std::string& name);

// The number in a name of the form PREFIX12SUFFIX.
std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix);

// For layouts that do not record their number of ranks. Throws kAmbiguous unless the user has asserted that all ranks
// are present. `reason` says why the last rank may be missing.
void RequireAllRanksAssumed(const std::string& path, std::string_view reason, const Runtime& runtime);

}  // namespace tensormount
