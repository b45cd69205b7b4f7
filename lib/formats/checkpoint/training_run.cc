#include "formats/checkpoint/training_run.h"

#include <fmt/core.h>

#include "base/edited_text.h"
#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/orbax/steps.h"

namespace tensormount {
namespace {

// Returns the folder names that a training step may have. `step` comes from the file in which the trainer notes its
// latest step. DeepSpeed writes the folder's name there, while Megatron and verl write a number.
std::vector<std::string> FoldersOfStep(const std::string& step) {
  const std::optional<uint64_t> number = ParseWhole(step);
  if (!number) return {step};
  return {fmt::format("iter_{:07}", *number), fmt::format("global_step_{}", *number), step};
}

}  // namespace

// `kUsualNames` lists the subfolders in which verl, accelerate and PyTorch's Hugging Face writer save the weights.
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

}  // namespace tensormount
