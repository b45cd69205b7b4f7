#include "formats/checkpoint/checkpoint.h"

#include "base/text.h"
#include "base/wording.h"
#include "formats/formats.h"
#include "formats/lfs_pointer.h"
#include "formats/orbax/steps.h"

namespace tensormount {

std::optional<Checkpoint> Checkpoint::In(const FolderPtr& folder) {
  if (folder->CanList()) return Among(folder, folder->Files());
  // The folder cannot be listed, so look for the metadata file of DCP or Orbax, which leads to the other files.
  for (const char* metadata : {".metadata", orbax::kTreeMetadata}) {
    if (folder->Find(metadata)) return Among(folder, std::array{FolderEntry{metadata}});
  }
  return std::nullopt;
}

std::optional<Checkpoint> Checkpoint::Among(const FolderPtr& folder, std::span<const FolderEntry> files) {
  std::vector<std::string> all;
  std::ranges::transform(files, std::back_inserter(all), &FolderEntry::name);
  for (const CheckpointFormat* format : kCheckpointFormats) {
    std::vector<std::string> names = format->find(all);
    const std::string subfolder(format->subfolders[0]);
    if (!names.empty() && (subfolder.empty() || folder->HasFolder(subfolder)))
      return Checkpoint{format, folder, std::move(names)};
  }
  return std::nullopt;
}

Model Checkpoint::Read(Runtime& runtime) const try {
  RequireAtMost(names.size(), kMaxShards, "files", folder->Describe(""));
  RequireOneSave(runtime);
  Model model = format->read(*this, runtime);
  RequireWithinLimits(model, folder->Describe(""));
  return model;
} catch (const std::bad_alloc&) {
  throw SystemError(folder->Describe(""), "hold its metadata", ENOMEM);
}

void Checkpoint::RequireOneSave(const Runtime& runtime) const {
  if (format->require_one_save != nullptr && !runtime.options.assume.one_save) format->require_one_save(*this);
}

bool Checkpoint::HasDataFolder(const std::string& name) const {
  return format->is_data_folder != nullptr && format->is_data_folder(*folder, name);
}

void Checkpoint::FailMissing(const std::string& name) const {
  throw Error(kAbsent, folder->Describe(name), "this part of the checkpoint is missing",
              "copy every rank's files into one folder");
}

ModelFile Checkpoint::Open(const std::string& name) const {
  if (!folder->Find(name)) FailMissing(name);
  const SourcePtr file = folder->Open(name);
  RequireNoLfsPointer(*file);
  return ModelFile::Of(file);
}

bool OpensWholeCheckpoint(const std::string& name) {
  return std::ranges::any_of(kCheckpointFormats, [&](const CheckpointFormat* format) {
    return format->describe_part == nullptr && !format->find({&name, 1}).empty();
  });
}

std::optional<Skipped> DescribePartOfCheckpoint(const std::string& name) {
  for (const CheckpointFormat* format : kCheckpointFormats) {
    if (format->describe_part == nullptr) continue;
    if (std::optional<Skipped> rest = format->describe_part(name)) return rest;
  }
  return std::nullopt;
}

std::optional<std::string> NextPartOfCheckpoint(const std::string& name) {
  for (const CheckpointFormat* format : kCheckpointFormats) {
    if (format->next_part == nullptr) continue;
    if (std::optional<std::string> next = format->next_part(name)) return next;
  }
  return std::nullopt;
}

std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (name.size() < prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix))
    return std::nullopt;
  return ParseWhole(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

void RequireAllRanksAssumed(const std::string& path, std::string_view reason, const Runtime& runtime) {
  if (runtime.options.assume.all_ranks) return;
  throw Error(kAmbiguous, path, reason,
              {"copy every rank's files into one folder, or if they are all there, pass ", Term::kAssumeAllRanks});
}

}  // namespace tensormount
