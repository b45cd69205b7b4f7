// Reads the two layouts of torch.save. Since PyTorch 1.6, the file is a zip of a pickle and its storages (raw tensor
// data). Before that, the pickles and storages are simply concatenated.
#include <set>

#include "formats/formats.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/dtensor.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/legacy.h"
#include "formats/unread_bytes.h"

namespace tensormount {
namespace {

bool RecognisePyTorch(const SourcePtr& /*archive*/, std::span<const ZipMember> members) {
  return pytorch::TopFolder(members).has_value();
}

// Reports a storage that no tensor uses. Does nothing if a weight was already skipped, since the storage may belong to
// that weight.
void NoteUnusedStorage(const std::string& name, Model& model) {
  if (FindWorstSkipped(model.skipped, Need::kEveryWeight) != nullptr) return;
  model.skipped.push_back({name, "no tensor that was found uses this storage, and other storages may be unused too",
                           Skipped::Kind::kWeight, Skipped::Scope::kFile});
}

Model ReadPyTorch(const Input& input, std::vector<ZipMember>& members) {
  pytorch::Archive archive(input.file, std::move(members), input.runtime);
  Model model{.format = "pytorch"};
  bool is_part = false;
  const auto note_part = [&](const pickle::Value& value, const std::string& name) {
    const std::optional<pytorch::DTensor> shard = is_part ? std::nullopt : pytorch::DTensor::Of(value);
    if (!shard || shard->IsWhole()) return false;
    is_part = true;
    model.skipped.push_back({name, "this file holds only one rank's part of it, and maybe of others",
                             Skipped::Kind::kWeight, Skipped::Scope::kOtherRanks});
    return false;
  };
  // TorchScript keeps a frozen module's weights in "constants".
  for (const std::string part : {"data", "constants"}) {
    if (!archive.Has(part)) continue;
    pytorch::Flatten(*archive.Parse(part), part == "data" ? "" : part, input.Stem(), archive.storages(part), model,
                     note_part);
  }
  members = archive.AllButStorages();
  const auto unused = std::ranges::find_if(
      members, [&](const ZipMember& one) { return one.size > 0 && archive.IsInStorageFolder(one); });
  if (unused != members.end()) NoteUnusedStorage(unused->name, model);
  return model;
}

// Recognises a torch.save file from before PyTorch 1.6. The file starts with a pickled magic number. Pickle protocol 1
// writes the number as decimal text, and later protocols write it in binary.
bool RecogniseLegacy(const Probe& probe) {
  return probe.head.starts_with("L119547037146038801333356") ||
         (probe.head.starts_with('\x80') &&
          probe.head.substr(0, 24).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") != std::string_view::npos);
}

Model ReadLegacy(const Input& input) {
  const pytorch::LegacyFile file(input.file);
  Model model{.format = "pytorch"};
  std::set<std::string, std::less<>> used;
  const auto find = [&](std::string_view key) {
    const auto storage = file.storages.find(key);
    used.emplace(key);
    return storage == file.storages.end() ? nullptr : storage->second;
  };
  pytorch::Flatten(*file.tree, "", input.Stem(), {input.file->name(), find, std::endian::little, input.runtime}, model);
  const auto unused = std::ranges::find_if(
      file.storages, [&](const auto& one) { return one.second->size() > 0 && !used.contains(one.first); });
  if (unused != file.storages.end()) NoteUnusedStorage("storage " + unused->first, model);
  if (file.end) NoteTrailing(input.file, *file.end, model);
  return model;
}

}  // namespace

const ArchiveFormat kPyTorch = {RecognisePyTorch, ReadPyTorch};
const Format kLegacyPyTorch = {.recognise = RecogniseLegacy, .read = ReadLegacy, .names = kZipNames};

}  // namespace tensormount
