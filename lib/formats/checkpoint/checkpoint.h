#pragma once

// Distributed checkpoints: models that consist of several files in a folder, recognised by the files' names.

#include <optional>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

struct Checkpoint;

struct CheckpointFormat {
  // Given the file names in a folder, returns the ones that belong to a checkpoint of this format. The checkpoint may
  // be unfinished or unsupported.
  std::vector<std::string> (*find)(std::span<const std::string> names);
  // Lists the checkpoint's tensors and metadata, without reading any tensor data.
  Model (*read)(const Checkpoint&, Runtime&);
  // Describes what is missing when the checkpoint's file `name` is opened alone. Null for formats in which opening any
  // one file opens the whole checkpoint.
  std::optional<Skipped> (*describe_part)(const std::string& name) = nullptr;
  // Returns the name of the checkpoint's next file after `name`, wrapping around to the first. A format sets this
  // function only if its file names include the number of files.
  std::optional<std::string> (*next_part)(const std::string& name) = nullptr;
  // The names of subfolders that belong to the checkpoint. If any are given, the first must exist.
  std::array<std::string_view, 2> subfolders{};
  // Tests whether the subfolder `name` holds some of the checkpoint's data. A format sets this function only if the
  // names of its data subfolders vary.
  bool (*is_data_folder)(const Folder&, const std::string& name) = nullptr;
  // If true, a folder with such a checkpoint opens as that checkpoint, even if it also contains other models.
  bool outranks_files = false;
  // Throws kAmbiguous if the files' timestamps suggest that the checkpoint mixes two different saves. A format sets
  // this function only if it has no better evidence than timestamps.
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
  std::vector<std::string> names;    // The checkpoint's files, in natural order (2 before 10).
  FolderPtr configuration = folder;  // The folder in which to look for the model's config.json.
};

// Whether opening the file `name` opens its whole checkpoint, rather than that file alone.
bool OpensWholeCheckpoint(const std::string& name);
// In both functions, `name` is a checkpoint file that can be opened alone. DescribePartOfCheckpoint says what the model
// lacks without the other files. NextPartOfCheckpoint returns the name of the checkpoint's next file.
std::optional<Skipped> DescribePartOfCheckpoint(const std::string& name);

std::optional<std::string> NextPartOfCheckpoint(const std::string& name);

// If `name` is `prefix`, a number and `suffix`, returns the number.
std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix);

// Throws kAmbiguous unless the user has asserted that every rank's files are present. Call this for a checkpoint that
// does not record its number of ranks. `reason` says why the last rank may be missing.
void RequireAllRanksAssumed(const std::string& path, std::string_view reason, const Runtime& runtime);

}  // namespace tensormount
