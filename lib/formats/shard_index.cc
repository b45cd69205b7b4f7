// Hugging Face's index of a shard set: {"metadata": {...}, "weight_map": {TENSOR: FILE}}. The shards may be in any
// format.
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "source/stream.h"

namespace tensormount {
namespace {

constexpr const char* kNotIndexed = ", where the index does not put it";

// Tensor names by shard, and the shards in natural order.
using WeightMap = std::map<std::string, std::vector<std::string>, decltype(&NaturalLess)>;

bool RecogniseShardIndex(const Probe& probe) {
  const size_t brace = probe.head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (brace == std::string_view::npos || probe.head[brace] != '{') return false;
  const auto has = [](std::string_view text, std::string_view key) { return text.find(key) != std::string_view::npos; };
  // The free-form metadata comes first, and can be long.
  return has(probe.head, "\"weight_map\"") ||
         (has(probe.head.substr(brace, 64), "\"metadata\"") && has(probe.Longer(16 * kMiB).text(), "\"weight_map\""));
}

WeightMap ReadIndex(const Input& input, Model& model) {
  const JsonInput index(*input.file, {0, input.file->size()}, "the index");
  simdjson::dom::object fields;
  if (index.root()["metadata"].get(fields) == simdjson::SUCCESS) {
    for (const auto [key, value] : fields) model.metadata.push_back({std::string(key), MetadataText(value), true});
  }
  if (index.root()["weight_map"].get(fields) != simdjson::SUCCESS) {
    throw Error(kDamaged, input.file->name(), "its weight_map is not an object of tensor names and files", kFetchAgain);
  }
  // As in Python, the last word on a name counts.
  std::unordered_map<std::string_view, std::string_view> files;
  for (const auto [tensor, file] : fields) {
    if (file.get(files[tensor]) != simdjson::SUCCESS) {
      throw Error(kDamaged, input.file->name(), "it names no file for " + Quoted(tensor), "correct its weight_map");
    }
  }
  WeightMap shards(NaturalLess);
  std::unordered_map<std::string_view, std::vector<std::string>*> by_spelling;
  for (const auto [tensor, unused] : fields) {
    const auto owner = files.extract(tensor);
    if (owner.empty()) continue;
    std::vector<std::string>*& owned = by_spelling[owner.mapped()];
    RequireAtMost(by_spelling.size(), kMostShards, "shards", input.file->name());
    if (owned == nullptr) owned = &shards[Path(owner.mapped()).lexically_normal()];
    owned->emplace_back(tensor);
  }
  return shards;
}

// A set shows no files/, but `verify` should still test all that its archives hold.
Check OtherMembersCheck(const FolderPtr& members) {
  return {members->Describe(""), 0, [members](const ReadOptions& options) {
            for (const FolderEntry& entry : members->Walk()) {
              if (!entry.is_folder) Stream(*members->Open(entry.name), options, [](ByteSpan) {});
            }
          }};
}

// Real shards carry stale tensors, so the index alone says which shard owns a name.
Model ReadShard(const Input& input, const std::vector<std::string>& owned) {
  if (input.format.is_index) {
    throw Error(kDamaged, input.file->name(), "an index is named as a shard", "correct the weight_map that names it");
  }
  Model shard = ReadModel(input);
  if (shard.other_members) shard.checks.push_back(OtherMembersCheck(shard.other_members));
  std::unordered_map<std::string_view, bool> found;
  for (const std::string& name : owned) found.emplace(name, false);
  const auto claim = [&](const std::string& name) {
    const auto place = found.find(name);
    if (place != found.end()) place->second = true;
    return place != found.end();
  };
  for (const Skipped& skipped : shard.skipped) claim(skipped.name);
  std::erase_if(shard.tensors, [&](const Tensor& tensor) {
    if (claim(tensor.name)) return false;
    shard.skipped.push_back({tensor.name, "it is in " + input.name + kNotIndexed, Skipped::Kind::kStray});
    return true;
  });
  for (const std::string& name : owned) {
    if (found[name]) continue;
    shard.skipped.push_back({name, "the index puts it in " + input.name + ", which lacks it", Skipped::Kind::kLost});
  }
  return shard;
}

// A tensor that no shard serves is not a stale copy: the index has left out a weight.
void FindOmitted(Model& model) {
  if (model.skipped.empty()) return;
  std::unordered_set<std::string_view> served;
  for (const Tensor& tensor : model.tensors) served.insert(tensor.name);
  for (Skipped& skipped : model.skipped) {
    if (skipped.reason.ends_with(kNotIndexed) && !served.contains(skipped.name)) skipped.kind = Skipped::Kind::kWeight;
  }
}

Model ReadShardIndex(const Input& input) {
  Model model;
  const WeightMap weight_map = ReadIndex(input, model);
  if (weight_map.empty()) throw Error(kDamaged, input.file->name(), "its weight_map is empty", kExportAgain);
  std::vector<const WeightMap::value_type*> files;
  for (const auto& file : weight_map) files.push_back(&file);
  model = ReadShards(input, std::move(model), files.size(),
                     [&](size_t index) { return ReadShard(input.Sibling(files[index]->first), files[index]->second); });
  FindOmitted(model);
  return model;
}

std::vector<std::string> IndexMembers(const Input& input) {
  Model unused;
  std::vector<std::string> names;
  for (const auto& shard : ReadIndex(input, unused)) names.push_back(shard.first);
  return names;
}

}  // namespace

const Format kShardIndex = {RecogniseShardIndex, ReadShardIndex, IndexMembers, true};

}  // namespace tensormount
