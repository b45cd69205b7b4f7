// Reads Orbax checkpoints. The file _METADATA lists the leaves of a JAX pytree. Each leaf that is an array is saved as
// a Zarr array in a key-value store.
#include <fmt/ranges.h>

#include <unordered_map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/orbax/ocdbt.h"
#include "formats/orbax/steps.h"
#include "formats/orbax/zarr_array.h"
#include "formats/read_model.h"

namespace tensormount {
namespace orbax {
namespace {

constexpr const char* kShardings = "_sharding";
constexpr const char* kStrings = "_strings.json";
constexpr const char* kAggregate = "checkpoint";

struct Leaf {
  bool IsEmptyNode() const {
    return type == "None" || type == "Dict" || type == "List" || type == "Tuple" || type == "NamedTuple";
  }
  bool IsArray() const { return type == "jax.Array" || type == "np.ndarray" || type == "scalar"; }

  std::string name;  // The keys on the path to the leaf, joined with "/".
  std::string path;  // The same keys joined with ".". This is the path of the leaf's Zarr array.
  std::string type;
  // True if the leaf is in the MessagePack file named "checkpoint", where older versions of Orbax keep some leaves.
  bool is_aggregated = false;
};

std::vector<std::string> FindFiles(std::span<const std::string> names) {
  std::vector<std::string> own;
  std::ranges::copy_if(names, std::back_inserter(own),
                       [](const std::string& name) { return name == kTreeMetadata || name == kShardings; });
  if (!own.empty() && std::ranges::count(names, kAggregate) > 0) own.emplace_back(kAggregate);
  std::ranges::sort(own, NaturalLess);
  return own;
}

bool IsStoreFolder(const Folder& folder, const std::string& name) {
  return name == "d" || name == "array_metadatas" || name.starts_with("ocdbt.process_") ||
         folder.Find(JoinPath(name, ".zarray")) || folder.Find(JoinPath(name, "zarr.json"));
}

class TreeReader {
 public:
  TreeReader(const Checkpoint& checkpoint, Runtime& runtime)
      : folder_(checkpoint.folder),
        runtime_(runtime),
        files_(checkpoint),
        file_(OpenRequired(kTreeMetadata)),
        json_(*file_, {0, file_->size()}, "the tree's metadata") {}

  Model Read() && {
    const std::vector<Leaf> leaves = ReadLeaves();
    ZarrArrays arrays(OpenStore(),
                      {.is_version_3 = Flag("use_zarr3").value_or(false),
                       .has_every_chunk = Flag("store_array_data_equal_to_fill_value").value_or(false),
                       .folder = folder_->Describe("")},
                      runtime_);
    ParallelInOrder(leaves.size(), folder_->Concurrency(runtime_.threads), [&](size_t index) -> OrderedStep {
      const Leaf& leaf = leaves[index];
      if (leaf.is_aggregated) return [&] { AddAggregated(leaf); };
      if (leaf.type == "string") return [&] { AddString(leaf); };
      return [&, part = std::make_shared<Model>(ReadArray(leaf, arrays))] {
        std::ranges::move(part->tensors, std::back_inserter(model_.tensors));
        std::ranges::move(part->skipped, std::back_inserter(model_.skipped));
      };
    });
    simdjson::dom::element custom;
    if (json_.root()["custom_metadata"].get(custom) == simdjson::SUCCESS && !custom.is_null())
      model_.metadata.push_back({"custom_metadata", MetadataText(custom)});
    // Open the MessagePack file, if any, so that it is listed among the model's files even if no leaf was read from it.
    files_.Find(kAggregate);
    model_.files = files_.Opened(kTreeMetadata);
    return std::move(model_);
  }

 private:
  SourcePtr OpenRequired(const std::string& name) {
    if (SourcePtr file = files_.Find(name)) return file;
    FailIncomplete(*folder_, name);
  }

  std::optional<bool> Flag(std::string_view name) const {
    simdjson::dom::element value;
    if (json_.root()[name].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
    if (!value.is_bool()) Fail(Quoted(name) + " is neither true nor false");
    return value.get_bool().value_unsafe();
  }

  [[noreturn]] void Fail(const std::string& cause) const { throw Error(kMalformed, file_->name(), cause, kFetchAgain); }

  std::vector<Leaf> ReadLeaves() const {
    simdjson::dom::object tree;
    if (json_.root()["tree_metadata"].get(tree) != simdjson::SUCCESS) Fail("it has no \"tree_metadata\"");
    std::vector<Leaf> leaves;
    std::unordered_map<std::string, size_t> by_path;
    for (const auto [label, description] : tree) {
      Leaf leaf = ReadLeaf(label, description);
      if (leaf.IsEmptyNode()) continue;
      if (const auto [other, is_new] = by_path.try_emplace(leaf.path, leaves.size()); !is_new) {
        throw Error(kUnsupported, file_->name(),
                    fmt::format("{} and {} were saved under one name, so one has overwritten the other",
                                Quoted(leaves[other->second].name), Quoted(leaf.name)),
                    "rename one, and save the checkpoint again");
      }
      leaves.push_back(std::move(leaf));
    }
    return leaves;
  }

  Leaf ReadLeaf(std::string_view label, simdjson::dom::element description) const {
    const auto require = [&](simdjson::error_code result) {
      if (result != simdjson::SUCCESS) Fail(Quoted(label) + " is not described as Orbax does it");
    };
    simdjson::dom::array listed;
    require(description["key_metadata"].get(listed));
    std::vector<std::string_view> keys;
    for (const simdjson::dom::element key : listed) require(key["key"].get(keys.emplace_back()));
    std::string_view type;
    require(description["value_metadata"]["value_type"].get(type));
    bool is_aggregated = false;
    require(description["value_metadata"]["skip_deserialize"].get(is_aggregated));
    return {fmt::format("{}", fmt::join(keys, "/")), fmt::format("{}", fmt::join(keys, ".")), std::string(type),
            is_aggregated};
  }

  // Opens the key-value store that holds the arrays. With OCDBT, each training process writes its own database, and a
  // top-level manifest that merges them is written last. If that manifest is missing, the save did not finish.
  Store OpenStore() {
    const bool seems_ocdbt = folder_->Find(kOcdbtManifest) || folder_->Find("ocdbt.process_0");
    if (!Flag("use_ocdbt").value_or(seems_ocdbt)) return [this](const std::string& key) { return files_.Find(key); };
    OpenRequired(kOcdbtManifest);
    return ReadOcdbt(files_, runtime_);
  }

  Model ReadArray(const Leaf& leaf, ZarrArrays& arrays) const try {
    Model part;
    if (arrays.AddTo(part, leaf.path, leaf.name)) return part;
    if (!leaf.IsArray()) return {.skipped = {{leaf.name, "its type " + Quoted(leaf.type) + " is not an array"}}};
    return {.skipped = {{leaf.name, "its array is missing; copy the folder again with its hidden files",
                         Skipped::Kind::kLost}}};
  } catch (const Error& failure) {
    failure.RethrowUnless({kDamage, kUnsupported});
    arrays.RequireWithinLimit();
    return {.skipped = {{leaf.name, runtime_.Explain(failure),
                         failure.Is(kDamage) ? Skipped::Kind::kLost : Skipped::Kind::kWeight}}};
  }

  void AddString(const Leaf& leaf) {
    if (!strings_) {
      const SourcePtr file = OpenRequired(kStrings);
      strings_.emplace(*file, Extent{0, file->size()}, "the tree's strings");
    }
    simdjson::dom::element text;
    if (strings_->root().at_pointer("/" + leaf.path).get(text) == simdjson::SUCCESS) {
      model_.metadata.push_back({leaf.name, MetadataText(text)});
    } else {
      model_.skipped.push_back({leaf.name, fmt::format("it is not in {}", kStrings), Skipped::Kind::kLost});
    }
  }

  // Reads a leaf from the file named "checkpoint", where older versions of Orbax keep some leaves. That file is in
  // Flax's MessagePack format, with a placeholder string for each leaf that was saved as a Zarr array instead.
  void AddAggregated(const Leaf& leaf) {
    if (!aggregate_) {
      const SourcePtr file = OpenRequired(kAggregate);
      aggregate_ = Identify(Probe(file)) == &kFlax ? ReadShard({folder_, kAggregate, file, runtime_}) : Model();
      std::ranges::sort(aggregate_->tensors, {}, &Tensor::name);
      std::ranges::sort(aggregate_->metadata, {}, &MetadataEntry::key);
    }
    const auto tensor = std::ranges::lower_bound(aggregate_->tensors, leaf.name, {}, &Tensor::name);
    const auto entry = std::ranges::lower_bound(aggregate_->metadata, leaf.name, {}, &MetadataEntry::key);
    if (tensor != aggregate_->tensors.end() && tensor->name == leaf.name) {
      model_.tensors.push_back(*tensor);
    } else if (entry != aggregate_->metadata.end() && entry->key == leaf.name) {
      model_.metadata.push_back(*entry);
    } else {
      const bool is_small = leaf.type == "string" || leaf.type == "scalar";
      model_.skipped.push_back({leaf.name, fmt::format("it was not found in the file {}", Quoted(kAggregate)),
                                is_small ? Skipped::Kind::kOtherData : Skipped::Kind::kLost});
    }
  }

  const FolderPtr folder_;
  Runtime& runtime_;
  Files files_;
  const SourcePtr file_;
  const JsonInput json_;
  std::optional<JsonInput> strings_;
  std::optional<Model> aggregate_;
  Model model_{.format = "orbax"};
};

Model ReadTree(const Checkpoint& checkpoint, Runtime& runtime) {
  RequireFinished(*checkpoint.folder);
  if (checkpoint.Has(kAggregate) && !checkpoint.Has(kTreeMetadata)) {
    throw Error(kAbsent, checkpoint.folder->Describe(kTreeMetadata),
                "this is missing, so the copy did not finish, or the checkpoint is from before Orbax wrote such a file",
                "copy the folder again, or restore it with Orbax and save it again");
  }
  return TreeReader(checkpoint, runtime).Read();
}

}  // namespace
}  // namespace orbax

const CheckpointFormat kOrbax = {
    .find = orbax::FindFiles, .read = orbax::ReadTree, .is_data_folder = orbax::IsStoreFolder};

}  // namespace tensormount
