#include "formats/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/tensors.h"
#include "source/stream.h"

namespace tensormount {
namespace {

// DeepSpeed writes the folder's name; Megatron and verl only the step's number.
std::vector<std::string> FoldersOfStep(const std::string& step) {
  const std::optional<uint64_t> number = ParseWhole(step);
  if (!number) return {step};
  return {fmt::format("iter_{:07}", *number), fmt::format("global_step_{}", *number), step};
}

bool HasFolder(const Folder& folder, const std::string& name) {
  const std::optional<FolderEntry> entry = folder.Find(name);
  // A server may know of a folder only by what is in it.
  return entry ? entry->is_folder : folder.is_remote() && folder.CanList() && !folder.List(name).empty();
}

}  // namespace

std::optional<Checkpoint> Checkpoint::In(const FolderPtr& folder) {
  if (folder->CanList()) return Among(folder, folder->Files());
  const std::optional<FolderEntry> metadata = folder->Find(".metadata");  // It names the rest.
  return metadata ? Among(folder, std::array{FolderEntry{".metadata"}}) : std::nullopt;
}

std::optional<Checkpoint> Checkpoint::Among(const FolderPtr& folder, std::span<const FolderEntry> files) {
  std::vector<std::string> all;
  std::ranges::transform(files, std::back_inserter(all), &FolderEntry::name);
  for (const CheckpointFormat* format : kCheckpointFormats) {
    std::vector<std::string> names = format->find(all);
    const std::string subfolder(format->subfolders[0]);
    if (!names.empty() && (subfolder.empty() || HasFolder(*folder, subfolder)))
      return Checkpoint{format, folder, std::move(names)};
  }
  return std::nullopt;
}

Model Checkpoint::Read(Runtime& runtime) const try {
  RequireAtMost(names.size(), kMostShards, "files", folder->Describe(""));
  Model model = format->read(*this, runtime);
  RequireWithinLimits(model, folder->Describe(""));
  return model;
} catch (const std::bad_alloc&) {
  throw SystemError(folder->Describe(""), "hold its metadata", ENOMEM);
}

void Checkpoint::FailMissing(const std::string& name) const {
  throw Error(kAbsent, folder->Describe(name), "this part of the checkpoint is missing",
              "copy every rank's files into one folder");
}

ModelFile Checkpoint::Open(const std::string& name) const {
  if (!folder->Find(name)) FailMissing(name);
  return ModelFile::Of(folder->Open(name));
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

// As verl, accelerate and PyTorch's writer for Hugging Face call it.
std::optional<std::string> FindWeightsFolder(const Folder& step) {
  for (const FolderEntry& entry : step.CanList() ? step.List("") : std::vector<FolderEntry>()) {
    const bool is_usual = entry.name == "actor" || entry.name == "pytorch_model_fsdp_0" || entry.name == "sharded";
    if (entry.is_folder && is_usual && Checkpoint::In(step.Subfolder(entry.name))) return entry.name;
  }
  return std::nullopt;
}

std::optional<std::string> FindLatestStep(const Folder& folder) {
  for (const char* note : {"latest", "latest_checkpointed_iteration.txt"}) {
    const std::optional<FolderEntry> entry = folder.Find(note);
    if (!entry || entry->is_folder || entry->size == 0 || entry->size > 256) continue;
    const std::string step(Trimmed(folder.Open(note)->Head(256).text()));
    const std::vector<std::string> names = FoldersOfStep(step);
    for (const std::string& name : names) {
      if (IsContainedPath(name) && Path(name).lexically_normal() != "." && HasFolder(folder, name)) return name;
    }
    throw Error(kAbsent, folder.Describe(note), "it names the step " + Quoted(step) + ", which is not in this folder",
                {"choose another with ", Term::kModelOption});
  }
  return std::nullopt;
}

std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (name.size() < prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix))
    return std::nullopt;
  return ParseWhole(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

void Mosaic::AddTo(Model& model, const std::shared_ptr<const BoxContents>& contents, Skipped::Kind if_gaps) const {
  const auto skip = [&](std::string_view fault, Skipped::Kind kind) {
    model.skipped.push_back({name, fmt::format("its parts {} its shape, {}", fault, ShapeText(shape)), kind});
  };
  if (!Multiply(Multiply(Product(shape), dtype->block_bytes), dtype->block_elements))
    return skip("cannot fill", Skipped::Kind::kLost);
  const Arrangement arrangement = Arrangement::Of(shape, boxes);
  switch (arrangement.fit) {
    case Arrangement::Fit::kOutside:
      return skip("reach outside", Skipped::Kind::kLost);
    case Arrangement::Fit::kGaps:
      return skip("leave gaps in", if_gaps);
    case Arrangement::Fit::kOverlaps:
      return skip("overlap in", Skipped::Kind::kLost);
    case Arrangement::Fit::kExact:
      break;
  }
  model.tensors.push_back({name, dtype, pytorch::InElements(shape, *dtype),
                           Assemble(shape, dtype->block_bytes, boxes, arrangement, contents)});
  if (arrangement.replicas.empty()) return;
  uint64_t bytes = 0;
  for (const uint32_t box : arrangement.replicas) bytes += Product(boxes.size(box)).value() * dtype->block_bytes;
  model.checks.push_back({name, bytes, [contents, replicas = arrangement.replicas](const ReadOptions& options) {
                            for (const uint32_t box : replicas) Stream(*contents->Open(box), options, [](ByteSpan) {});
                          }});
}

}  // namespace tensormount
