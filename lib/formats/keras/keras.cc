// Keras' weights, or any plain HDF5 file: its datasets by their paths. A .keras is a zip with one of these in it.
#include <set>

#include "base/text.h"
#include "formats/advice.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/keras/hdf5.h"
#include "formats/pytorch/tensors.h"
#include "source/compose.h"

namespace tensormount {
namespace {

class DatasetFinder {
 public:
  explicit DatasetFinder(const Input& input) : input_(input), file_(input.file) {}

  Model Find() && {
    Visit(file_.root(), "");
    NoteTrailing(input_.file, file_.end(), model_);
    return std::move(model_);
  }

 private:
  static constexpr size_t kDeepest = 100;

  void Visit(uint64_t address, const std::string& path) {
    if (std::ranges::count(ancestors_, address) > 0) return;
    RequireAtMost(ancestors_.size(), kDeepest, "levels of groups", name_);
    RequireWithinLimits(model_, name_);
    hdf5::Object object = file_.Read(address);
    if (path.empty() && !object.objection.empty())
      throw Error(kUnsupported, name_, "its root cannot be read: " + object.objection,
                  "save it with Keras, or with h5py's defaults");
    if (!object.objection.empty()) {
      model_.skipped.push_back({path, object.objection, Skipped::Kind::kWeight,
                                object.type ? Skipped::Scope::kTensor : Skipped::Scope::kFile});
    } else if (object.type && object.shape) {
      AddDataset(path, object);
    }
    for (auto& [key, value] : object.attributes) {
      file_.Charge(path.size());
      model_.metadata.push_back({JoinPath(path, key), std::move(value)});
    }
    ancestors_.push_back(address);
    for (const auto& [name, child] : object.links) {
      file_.Charge(path.size());
      if (child) {
        Visit(*child, JoinPath(path, name));
      } else {
        model_.skipped.push_back(
            {JoinPath(path, name), "it is only another name for something", Skipped::Kind::kStray});
      }
    }
    ancestors_.pop_back();
  }

  void AddDataset(const std::string& path, hdf5::Object& dataset) {
    using enum hdf5::Type::Kind;
    const hdf5::Type& type = dataset.type.value();
    const Shape& shape = dataset.shape.value();
    if (type.kind == kFixedText || type.kind == kHeapText)
      return model_.skipped.push_back({path, "it holds strings", Skipped::Kind::kStrings});
    // Keras names a type that HDF5 lacks in an attribute.
    const auto named =
        type.kind == kOpaque ? dataset.attributes.extract("dtype") : decltype(dataset.attributes)::node_type();
    const DType* dtype = named ? pytorch::TypeNamed(named.mapped()) : type.dtype;
    if (dtype == nullptr || dtype->block_bytes != type.size)
      return model_.skipped.push_back({path, "its type is not a tensor type"});
    const CheckedSize size = dtype->BytesFor(shape);
    const Extent data = dataset.data.value_or(Extent());
    if (size != 0 && data.size == 0) return model_.skipped.push_back({path, "it was never given data"});
    if (size != data.size || !data.FitsIn(input_.file->size()))
      throw Error(kMalformed, name_, "dataset " + Quoted(path) + " has data that does not fit its shape or the file",
                  kFetchAgain);
    const SourcePtr stored = Slice(input_.file, data);
    model_.tensors.push_back({path, dtype, shape, type.is_big_endian ? FromBigEndian(stored, *dtype) : stored});
    // Keras numbers a layer's variables, so no name shows which of them is the scale of a quantised kernel.
    model_.tensors.back().is_codes = (dtype == &dtypes::kI8 || dtype == &dtypes::kU8) && shape.size() >= 2 &&
                                     Path(path).parent_path().filename() == "vars";
  }

  const Input& input_;
  const std::string name_ = input_.file->name();
  hdf5::File file_;
  std::vector<uint64_t> ancestors_;
  Model model_{.format = "hdf5"};
};

bool RecogniseHdf5(const Probe& probe) { return probe.head.starts_with(hdf5::kMagic); }

Model ReadHdf5(const Input& input) { return DatasetFinder(input).Find(); }

// Its keys are groups, or for transformers weights by other names than their paths, so only its files count.
bool RecogniseKerasIndex(const Probe& probe) { return probe.Mentions(".h5\"") && kShardIndex.recognise(probe); }

std::vector<std::string> KerasShards(const Input& input) {
  const JsonInput index(*input.file, {0, input.file->size()}, "the index");
  std::set<std::string, decltype(&NaturalLess)> names(NaturalLess);
  simdjson::dom::object groups;
  if (index.root()["weight_map"].get(groups) == simdjson::SUCCESS) {
    for (const auto [group, files] : groups) {
      if (!files.is_array()) names.insert(MetadataText(files));
      if (files.is_array()) {
        for (const simdjson::dom::element file : simdjson::dom::array(files)) names.insert(MetadataText(file));
      }
      RequireAtMost(names.size(), kMostShards, "shards", input.file->name());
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

constexpr UsualName kHdf5Names[] = {
    {"*model*.h5", Rank::kModel, false}, {"*.weights.h5", Rank::kModel, false}, {"*.h5", Rank::kData, false}};
const Format kHdf5 = {.recognise = RecogniseHdf5, .read = ReadHdf5, .rank = Rank::kData, .names = kHdf5Names};
const Format kKerasIndex = {
    .recognise = RecogniseKerasIndex, .read = ReadKerasIndex, .members = KerasShards, .is_index = true};

}  // namespace tensormount
