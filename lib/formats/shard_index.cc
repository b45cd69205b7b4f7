// Hugging Face's index of a shard set: {"metadata": {...}, "weight_map": {TENSOR: FILE}}. The shards may be in any
// format.
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/read_model.h"
#include "formats/shard_name.h"
#include "model/joiner.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

// Maps each shard's file name to the names of its tensors. The shards are in natural order (2 before 10).
using WeightMap = std::map<std::string, std::vector<std::string>, decltype(&NaturalLess)>;

bool RecogniseShardIndex(const Probe& probe) {
  const size_t brace = probe.head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (brace == std::string_view::npos || probe.head[brace] != '{') return false;
  const auto has = [](std::string_view text, std::string_view key) { return text.find(key) != std::string_view::npos; };
  // "weight_map" may be far into the file, because the free-form "metadata" object comes first and can be long.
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
    throw Error(kMalformed, input.file->name(), "its weight_map is not an object of tensor names and files",
                kFetchAgain);
  }
  // As in Python, the last duplicate key wins.
  std::unordered_map<std::string_view, std::string_view> files;
  for (const auto [tensor, file] : fields) {
    if (file.get(files[tensor]) != simdjson::SUCCESS) {
      throw Error(kMalformed, input.file->name(), "it names no file for " + Quoted(tensor), "correct its weight_map");
    }
  }
  WeightMap shards(NaturalLess);
  std::unordered_map<std::string_view, std::vector<std::string>*> by_spelling;
  for (const auto [tensor, unused] : fields) {
    const auto owner = files.extract(tensor);
    if (owner.empty()) continue;
    std::vector<std::string>*& owned = by_spelling[owner.mapped()];
    RequireAtMost(by_spelling.size(), kMaxShards, "shards", input.file->name());
    if (owned == nullptr) owned = &shards[Path(owner.mapped()).lexically_normal()];
    owned->emplace_back(tensor);
  }
  return shards;
}

// Adds numbered shards that exist in the folder but that the index does not list.
void AddOmittedFiles(const Input& input, WeightMap& weight_map) {
  const std::optional<ShardName> shard = ShardName::Parse(weight_map.begin()->first);
  if (!shard || shard->count <= weight_map.size() || shard->count > kMaxShards) return;
  for (uint64_t number = 0; number <= shard->count; ++number) {
    const std::string name = shard->Sibling(number);
    if (!weight_map.contains(name) && FindStored(*input.folder, name)) weight_map[name];
  }
}

// Decides which copy of each tensor to serve. Published shards sometimes contain stale duplicates of a tensor, and the
// index's weight_map then says which shard has the right copy.
class Ownership {
 public:
  // Call this for each shard, in order.
  void Add(const WeightMap::value_type& listed, const Model& shard) {
    std::unordered_map<std::string_view, bool> is_found;
    for (const std::string& name : listed.second) is_found.emplace(name, false);
    const auto claim = [&](const std::string& name) {
      const auto place = is_found.find(name);
      if (place != is_found.end()) place->second = true;
      return place != is_found.end();
    };
    for (const Skipped& skipped : shard.skipped) claim(skipped.name);
    for (const Tensor& tensor : shard.tensors) {
      if (!claim(tensor.name)) unlisted_.emplace(tensor_count_, &listed.first);
      ++tensor_count_;
    }
    for (const std::string& name : listed.second) {
      if (!is_found[name]) missing_.emplace(name, &listed.first);
    }
  }

  // Removes stale duplicates of tensors from `model`. If the index names a tensor that no shard has, reports that
  // tensor as lost.
  // A tensor may occur only in the wrong shards, according to the index. Its last copy is then kept, as in model
  // loaders. Returns the names of these misplaced tensors.
  std::vector<std::string> RemoveStaleCopies(Model& model) {
    std::unordered_set<std::string> served;
    for (size_t index = 0; index < tensor_count_ && !unlisted_.empty(); ++index) {
      if (!unlisted_.contains(index)) served.insert(model.tensors[index].name);
    }
    for (const Skipped& skipped : model.skipped) served.insert(skipped.name);
    std::vector<std::string> omitted;
    for (const auto& [index, file] : unlisted_) {
      Tensor& tensor = model.tensors[index];
      if (served.insert(tensor.name).second) {
        omitted.push_back(tensor.name);
        missing_.erase(tensor.name);
        continue;
      }
      model.skipped.push_back(
          {tensor.name, "it is in " + *file + ", where the index does not put it", Skipped::Kind::kStray});
      tensor.data = nullptr;
    }
    std::erase_if(model.tensors, [](const Tensor& tensor) { return !tensor.data; });
    for (const auto& [name, file] : missing_)
      model.skipped.push_back({name, "the index puts it in " + *file + ", which lacks it", Skipped::Kind::kLost});
    return omitted;
  }

 private:
  size_t tensor_count_ = 0;
  // The tensors that were found in a shard but that the weight_map does not list for that shard. The key is an index
  // into Model::tensors, in descending order. The value is the shard's name.
  std::map<size_t, const std::string*, std::greater<>> unlisted_;
  std::map<std::string, const std::string*> missing_;
};

// Reports a missing shard. For example, the name x-00001-of-00003 implies three shards, but the index and the folder
// may have only two. Some published models just skip a number, so nothing is reported if the tensors' sizes add up to
// the index's total_size.
void NoteMissingFile(const WeightMap& weight_map, Model& model) {
  const std::optional<ShardName> shard = ShardName::Parse(WithoutWrapperSuffix(weight_map.begin()->first));
  if (!shard || shard->count <= weight_map.size() || shard->count > kMaxShards) return;
  const auto total = std::ranges::find(model.metadata, "total_size", &MetadataEntry::key);
  if (total != model.metadata.end() && ParseWhole(total->value).value_or(kMaxSize) <= model.tensor_bytes()) return;
  uint64_t number = 1;
  while (weight_map.contains(shard->Sibling(number))) ++number;
  model.skipped.push_back({shard->Sibling(number), "this part of the set is missing, and the index does not name it",
                           Skipped::Kind::kLost, Skipped::Scope::kFile});
}

Model ReadShardIndex(const Input& input) {
  Model own;
  WeightMap weight_map = ReadIndex(input, own);
  if (weight_map.empty()) throw Error(kMalformed, input.file->name(), "its weight_map is empty", kExportAgain);
  AddOmittedFiles(input, weight_map);
  std::vector<const WeightMap::value_type*> files;
  for (const auto& file : weight_map) files.push_back(&file);

  Joiner joiner(input.stored->name());
  joiner.Add(std::move(own));
  Ownership ownership;
  ParallelInOrder(files.size(), input.folder->Concurrency(input.runtime.threads), [&](size_t index) -> OrderedStep {
    return [&, index, shard = std::make_shared<Model>(ReadListedShard(input, files[index]->first))] {
      ownership.Add(*files[index], *shard);
      joiner.Add(std::move(*shard));
    };
  });
  if (const std::vector<std::string> omitted = ownership.RemoveStaleCopies(joiner.whole()); !omitted.empty()) {
    input.runtime.Warn(input.stored->name() +
                       ": it is stale, and does not say where these are: " + ListedInQuotes(omitted));
  }
  NoteMissingFile(weight_map, joiner.whole());
  return std::move(joiner.whole());
}

std::vector<std::string> IndexMembers(const Input& input) {
  Model unused;
  WeightMap weight_map = ReadIndex(input, unused);
  if (!weight_map.empty()) AddOmittedFiles(input, weight_map);
  std::vector<std::string> names;
  for (const auto& shard : weight_map) names.push_back(shard.first);
  return names;
}

}  // namespace

const Format kShardIndex = {RecogniseShardIndex, ReadShardIndex, IndexMembers, true};

}  // namespace tensormount
