#include "formats/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include <map>

#include "base/edited_text.h"
#include "base/text.h"
#include "base/wording.h"
#include "formats/advice.h"
#include "formats/formats.h"
#include "formats/orbax/steps.h"
#include "formats/pytorch/tensors.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount {
namespace {

// Candidate folder names for a step. DeepSpeed's tracker file has the folder's name, and Megatron's and verl's have a
// number.
std::vector<std::string> FoldersOfStep(const std::string& step) {
  const std::optional<uint64_t> number = ParseWhole(step);
  if (!number) return {step};
  return {fmt::format("iter_{:07}", *number), fmt::format("global_step_{}", *number), step};
}

// Reads each box together with its replicas, and fails if they differ.
class ComparedReplicas final : public BoxContents {
 public:
  ComparedReplicas(const BoxedTensor& boxed, const Arrangement& arrangement,
                   std::shared_ptr<const BoxContents> contents)
      : tensor_(boxed.name), contents_(std::move(contents)) {
    const auto start_of = [&](uint32_t box) { return boxed.boxes.start(box); };
    for (const uint32_t replica : arrangement.replicas) {
      const auto used =
          std::ranges::lower_bound(arrangement.used, start_of(replica), std::ranges::lexicographical_compare, start_of);
      replicas_.emplace(*used, replica);
    }
  }

  SourcePtr Stored(size_t box) const override { return contents_->Stored(box); }
  std::string recipe() const override { return "compared " + contents_->recipe(); }
  Integrity integrity() const override { return contents_->integrity(); }

  SourcePtr Open(size_t box) const override {
    const SourcePtr first = contents_->Open(box);
    std::vector<SourcePtr> copies;
    for (auto [at, end] = replicas_.equal_range(box); at != end; ++at) copies.push_back(contents_->Open(at->second));
    return Compared(first, std::move(copies), [tensor = tensor_, file = first->name()](const Source& copy) {
      return Error(kCorrupt, copy.name(),
                   fmt::format("its copy of {} differs from the one in {}", Quoted(tensor), file),
                   {"use files from one save, or take the lowest rank's copy with ", Term::kNoVerifyOption});
    });
  }

 private:
  std::string tensor_;
  std::shared_ptr<const BoxContents> contents_;
  std::multimap<size_t, uint32_t> replicas_;  // Keyed by the index of the box that is served.
};

}  // namespace

std::optional<Checkpoint> Checkpoint::In(const FolderPtr& folder) {
  if (folder->CanList()) return Among(folder, folder->Files());
  for (const char* metadata : {".metadata", orbax::kTreeMetadata}) {  // Either file lists the checkpoint's other files.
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

// The subfolder names are those of verl, accelerate and PyTorch's Hugging Face writer.
std::optional<std::string> FindWeightsFolder(const Folder& step) {
  constexpr std::array kUsualNames = {"actor", "dist_ckpt", "pytorch_model_fsdp_0", "sharded"};
  for (const FolderEntry& entry : step.CanList() ? step.List("") : std::vector<FolderEntry>()) {
    if (!entry.is_folder || std::ranges::count(kUsualNames, entry.name) == 0) continue;
    if (Checkpoint::In(step.Subfolder(entry.name))) return entry.name;
    std::string megatron = JoinPath(entry.name, "dist_ckpt");
    if (step.HasFolder(megatron) && Checkpoint::In(step.Subfolder(megatron))) return megatron;
  }
  return orbax::FindWeightsItem(step);
}

std::optional<std::string> FindLatestStep(const Folder& folder) {
  for (const char* note : {"latest", "latest_checkpointed_iteration.txt"}) {
    const std::optional<FolderEntry> entry = folder.Find(note);
    if (!entry || entry->is_folder || entry->size == 0 || entry->size > 256) continue;
    const std::string step(Trimmed(WithoutByteOrderMark(folder.Open(note)->Head(256).text(), folder.Describe(note))));
    const std::vector<std::string> names = FoldersOfStep(step);
    for (const std::string& name : names) {
      if (IsContainedPath(name) && Path(name).lexically_normal() != "." && folder.HasFolder(name)) return name;
    }
    throw Error(kAbsent, folder.Describe(note), "it names the step " + Quoted(step) + ", which is not in this folder",
                {"choose another with ", Term::kModelOption});
  }
  return orbax::FindLatestStep(folder);
}

std::optional<uint64_t> NumberIn(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (name.size() < prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix))
    return std::nullopt;
  return ParseWhole(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

void RequireAllRanksAssumed(const std::string& path, std::string_view doubt, const Runtime& runtime) {
  if (runtime.options.assume.all_ranks) return;
  throw Error(kAmbiguous, path, doubt,
              {"copy every rank's files into one folder, or if they are all there, pass ", Term::kAssumeAllRanks});
}

void BoxedTensor::AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas,
                        Skipped::Kind if_gaps) const {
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
  if (arrangement.replicas.empty()) compares_replicas = false;
  if (compares_replicas) contents = std::make_shared<ComparedReplicas>(*this, arrangement, std::move(contents));
  model.tensors.push_back({name, dtype, pytorch::InElements(shape, *dtype),
                           Assemble(shape, dtype->block_bytes, boxes, arrangement, contents)});
  if (arrangement.replicas.empty() || compares_replicas) return;
  uint64_t bytes = 0;
  for (const uint32_t box : arrangement.replicas) bytes += Product(boxes.size(box)).value() * dtype->block_bytes;
  model.checks.push_back({name, bytes, [contents, replicas = arrangement.replicas](const ReadOptions& options) {
                            for (const uint32_t box : replicas) Stream(*contents->Open(box), options, [](ByteSpan) {});
                          }});
}

}  // namespace tensormount
