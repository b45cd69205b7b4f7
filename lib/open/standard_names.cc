#include "open/standard_names.h"

#include "base/edited_text.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/protobuf.h"
#include "formats/read_model.h"
#include "formats/shard_name.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

constexpr std::string_view kIndexSuffix = ".index.json";

// In order of preference. Safetensors comes first, as in Hugging Face's loaders. If a folder has both X and
// X.index.json, the two must hold the same tensors: see single_file.h.
constexpr std::array kStandardNames = {
    "model.safetensors.index.json",
    "model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
};

}  // namespace

std::optional<std::string> SingleFileOf(const std::string& index) {
  const std::string name = WithoutWrapperSuffix(index);
  return name.ends_with(kIndexSuffix) ? std::optional(name.substr(0, name.size() - kIndexSuffix.size())) : std::nullopt;
}

bool IsStandardName(std::string_view name) { return std::ranges::count(kStandardNames, name) > 0; }

std::optional<std::string> FindStandardModel(const Folder& folder) {
  for (const char* standard : kStandardNames) {
    if (std::optional<std::string> found = FindStored(folder, standard)) return found;
  }
  return std::nullopt;
}

std::optional<std::string> FindSuccessor(const FolderPtr& folder, const std::string& index, Runtime& runtime) try {
  const std::optional<std::string> single = SingleFileOf(index);
  if (!single) return std::nullopt;
  const Input input{folder, index, folder->Open(index), runtime};
  if (!input.format.is_index) return std::nullopt;
  for (const std::string& member : input.format.members(input)) {
    if (FindStored(*folder, member)) return std::nullopt;
  }
  if (std::optional<std::string> found = FindStored(*folder, *single)) return found;
  for (const FolderEntry& file : folder->Files()) {
    const std::optional<ShardName> shard = ShardName::Parse(file.name);
    if (shard && shard->whole() == *single && (shard->count == 1 || !NumberedSet(*folder, file.name).empty()))
      return file.name;
  }
  return std::nullopt;
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  return std::nullopt;  // Opening the index will say what is wrong.
}

std::string ResolveStaleIndex(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const std::optional<std::string> successor = FindSuccessor(folder, name, runtime);
  if (successor) runtime.Warn(folder->Describe(name) + ": none of its shards is there, so " + *successor + " is read");
  return successor.value_or(name);
}

std::optional<std::string> FindLatestBundle(const Folder& folder) {
  constexpr std::string_view kStart = "model_checkpoint_path: \"";
  const std::optional<FolderEntry> entry = folder.Find("checkpoint");
  if (!entry || entry->is_folder || entry->is_special) return std::nullopt;
  const SourcePtr file = folder.Open("checkpoint");
  std::string note(file->Head(4 * kKiB).text());
  if (file->size() < 4 * kKiB) note = UnlessDamaged([&] { return WithoutByteOrderMark(note, ""); }).value_or("");
  if (!note.starts_with(kStart)) return std::nullopt;
  // The recorded name may be the absolute path that the checkpoint was saved to, perhaps on Windows.
  std::string index = Path(protobuf::Unquote(std::string_view(note).substr(kStart.size())) + ".index").filename();
  if (!folder.Find(index)) index.erase(0, index.rfind('\\') + 1);
  if (folder.Find(index)) return index;
  throw Error(kAbsent, folder.Describe("checkpoint"),
              "it calls " + Quoted(index) + " the latest, which is not in this folder",
              "copy that too, or name another checkpoint's .index");
}

}  // namespace tensormount
