// The index of a set of HDF5 shards, as Keras and transformers write it.

#include <set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/read_model.h"

namespace tensormount {
namespace {

// Only the file names in the index's weight_map are used. Its keys do not match the paths of the HDF5 datasets: Keras
// writes group names there, and transformers writes its own weight names.
bool RecogniseKerasIndex(const Probe& probe) { return probe.Mentions(".h5\"") && kShardIndex.recognise(probe); }

std::vector<std::string> KerasShards(const Input& input) {
  const JsonInput index(*input.file, {0, input.file->size()}, "the index");
  std::set<std::string, decltype(&NaturalLess)> names(NaturalLess);
  simdjson::dom::object groups;
  if (index.root()["weight_map"].get(groups) == simdjson::SUCCESS) {
    for (const auto [group, files] : groups) {
      if (files.is_array()) {
        for (const simdjson::dom::element file : simdjson::dom::array(files)) names.insert(MetadataText(file));
      } else {
        names.insert(MetadataText(files));
      }
      RequireAtMost(names.size(), kMaxShards, "shards", input.file->name());
    }
  }
  if (names.empty()) throw Error(kMalformed, input.file->name(), "its weight_map names no files", kExportAgain);
  return {names.begin(), names.end()};
}

Model ReadKerasIndex(const Input& input) {
  const std::vector<std::string> names = KerasShards(input);
  return ReadShards(input, {}, names.size(), [&](size_t index) { return ReadListedShard(input, names[index]); });
}

}  // namespace

const Format kKerasIndex = {
    .recognise = RecogniseKerasIndex, .read = ReadKerasIndex, .members = KerasShards, .is_index = true};

}  // namespace tensormount
