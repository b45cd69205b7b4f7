// torch.save's two layouts: a zip of a pickle and its storages, and before 1.6 the same things end to end.
#include <map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/dtensor.h"
#include "formats/pytorch/flatten.h"
#include "source/compose.h"

namespace tensormount {
namespace {

bool RecognisePyTorch(const SourcePtr& /*archive*/, std::span<const ZipMember> members) {
  return pytorch::TopFolder(members).has_value();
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
  // TorchScript keeps a frozen module's weights in the second.
  for (const std::string part : {"data", "constants"}) {
    if (!archive.Has(part)) continue;
    pytorch::Flatten(*archive.Parse(part), part == "data" ? "" : part, input.Stem(), archive.storages(part), model,
                     note_part);
  }
  members = archive.AllButStorages();
  return model;
}

// The first of five pickles is one number, written in binary or, in protocol 1, in decimal.
bool RecogniseLegacy(const Probe& probe) {
  return probe.head.starts_with("L119547037146038801333356") ||
         (probe.head.starts_with('\x80') &&
          probe.head.substr(0, 24).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") != std::string_view::npos);
}

// Each is a count of elements and then those, so a storage of unknown width hides all that follow.
std::map<std::string_view, SourcePtr> ReadLegacyStorages(Cursor& in, const pickle::Document& tree,
                                                         const pickle::Value& keys) {
  std::map<std::string_view, const DType*> types;
  for (const pickle::Value& value : tree.persistent_ids()) {
    if (value[0][0].text() == "storage") {
      types.emplace(value[0][2].text(), pytorch::TypeOf(value[0][1]));
    }
  }
  std::map<std::string_view, SourcePtr> storages;
  for (size_t i = 0; i < keys.size(); ++i) {
    const DType* dtype = types[keys[i].text()];
    if (dtype == nullptr) break;
    const std::string what = "storage " + Quoted(keys[i].text());
    const uint64_t size = Multiply(in.Read<uint64_t>(what), dtype->block_bytes).value_or(kMaxSize);
    storages[keys[i].text()] = Slice(in.source(), in.Skip(size, what));
  }
  return storages;
}

Model ReadLegacy(const Input& input) {
  Cursor in(input.file);
  for (int preamble = 0; preamble < 3; ++preamble) {
    pickle::Document{in};  // The magic, a version and the system's sizes.
  }
  const pickle::Document tree(in);
  const pickle::Document keys(in);
  std::map<std::string_view, SourcePtr> storages = ReadLegacyStorages(in, tree, keys.root());
  Model model{.format = "pytorch"};
  const auto find = [&](std::string_view key) { return storages[key]; };
  pytorch::Flatten(tree, "", input.Stem(), {input.file->name(), find, std::endian::little, input.runtime}, model);
  return model;
}

}  // namespace

const ArchiveFormat kPyTorch = {RecognisePyTorch, ReadPyTorch};
const Format kLegacyPyTorch = {RecogniseLegacy, ReadLegacy};

}  // namespace tensormount
