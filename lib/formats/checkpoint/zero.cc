// Reads DeepSpeed's ZeRO checkpoints. Each rank's optimiser file (*_optim_states.pt) holds full-precision weights as
// flat vectors. Rank 0's model file (*_model_states.pt) says how to split the vectors into parameters.
#include <fmt/core.h>

#include <map>
#include <set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/flatten.h"
#include "model/values.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using pickle::Value;

constexpr std::string_view kRankPrefix = "zero_pp_rank_";
constexpr std::string_view kOptimizerSuffix = "_mp_rank_00_optim_states.pt";
constexpr std::string_view kModelSuffix = "_mp_rank_00_model_states.pt";
constexpr const char* kWholeModelFile = "mp_rank_00_model_states.pt";

bool IsZeroRank(const std::string& name) { return MatchesGlob("*zero_pp_rank_*_mp_rank_*_states.pt", name); }

// Returns the rank from a name like zero_pp_rank_RANK followed by `suffix`. Any text before "zero_pp_rank_" is ignored,
// because the names of optimiser files may have a prefix.
std::optional<uint64_t> ZeroRankOf(const std::string& name, std::string_view suffix) {
  return NumberIn(name.substr(std::min(name.find(kRankPrefix), name.size())), kRankPrefix, suffix);
}

std::vector<std::string> FindZero(std::span<const std::string> names) {
  std::vector<std::string> own;
  if (std::ranges::none_of(names, IsZeroRank)) return own;
  std::ranges::copy_if(names, std::back_inserter(own), [](const std::string& name) {
    return name.ends_with("model_states.pt") || name.ends_with("_optim_states.pt");
  });
  return own;
}

std::optional<Skipped> DescribeZeroRank(const std::string& name) {
  if (!IsZeroRank(name)) return std::nullopt;
  return Skipped{"the other ranks", "this file is only one rank's part of a DeepSpeed ZeRO checkpoint; open its folder",
                 Skipped::Kind::kWeight, Skipped::Scope::kOtherRanks};
}

[[noreturn]] void RefuseParallelism(const std::string& file, std::string_view kind) {
  throw Error(kUnsupported, file, fmt::format("this ZeRO checkpoint is {} parallel too, which is not handled", kind),
              "join it with the trainer's own script");
}

void RefuseOtherParallelism(const Checkpoint& checkpoint) {
  for (const std::string& name : checkpoint.names) {
    if (name == kWholeModelFile || ZeroRankOf(name, kOptimizerSuffix) || ZeroRankOf(name, kModelSuffix)) continue;
    const char* kind = MatchesGlob("*expert*", name) ? "expert"
                       : name.starts_with("layer_")  ? "pipeline"
                                                     : "tensor or pipeline";
    RefuseParallelism(checkpoint.folder->Describe(name), kind);
  }
}

// One rank's optimiser file or model file, with its pickle parsed.
struct RankFile {
  RankFile(ModelFile stored, Runtime& runtime)
      : file(std::move(stored)), archive(file.stored, runtime), document(archive.Parse()) {}

  Value root() const { return document->root(); }
  Value optimizer() const { return root().Find("optimizer_state_dict"); }
  [[noreturn]] void Fail(const std::string& cause) const {
    throw Error(kMalformed, file.name, cause, "use files from one and the same save");
  }

  // Returns a fingerprint of the optimiser's step count. Files saved at the same step have the same fingerprint. An
  // optimiser may keep the count in `state` or in `param_groups`, as a number or as a tensor, so the fingerprint
  // includes the values from both places.
  std::string StepsTaken() {
    std::string steps;
    for (const char* key : {"base_optimizer_state", "optimizer_state_dict"}) {
      const Value inner = optimizer().Find(key);
      for (const Value& step :
           {inner.Find("state").entries()[1].Find("step"), inner.Find("param_groups")[0].Find("step")}) {
        steps += pytorch::IsTensor(step) ? Hex(archive.Rebuild(step, "the step").data->Head(8).span())
                                         : std::to_string(step.integer());
      }
    }
    return steps;
  }

  // Adds the file's scalars as metadata, except those that only describe the sharding layout.
  void AddMetadata(Model& model) {
    static const std::set<std::string_view> kLayout = {"module",
                                                       "param_shapes",
                                                       "frozen_param_shapes",
                                                       "frozen_param_fragments",
                                                       "shared_params",
                                                       "optimizer_state_dict.param_slice_mappings",
                                                       "optimizer_state_dict.param_alignment_paddings"};
    Model found;
    pytorch::Flatten(*document, "", "", archive.storages(), found, [](const Value& value, const std::string& name) {
      return kLayout.contains(name) || pytorch::IsTensor(value);
    });
    std::set<std::string> known;
    for (const MetadataEntry& entry : model.metadata) known.insert(entry.key);
    std::ranges::copy_if(found.metadata, std::back_inserter(model.metadata),
                         [&](const MetadataEntry& entry) { return !known.contains(entry.key); });
  }

  ModelFile file;
  pytorch::Archive archive;
  std::unique_ptr<pickle::Document> document;
};

// What is kept from one rank's files after parsing. The parsed pickles are freed, since together they may be large.
struct ZeroRank {
  std::vector<Tensor> groups;
  std::map<std::string, Tensor> frozen;  // This rank's pieces of the frozen parameters. ZeRO stage 3 only.
  std::string step;                      // A fingerprint of the training step, to compare with other ranks.
  std::vector<ModelFile> files;
  std::vector<Check> checks;
};

class ZeroReader {
 public:
  ZeroReader(const Checkpoint& checkpoint, Runtime& runtime) : checkpoint_(checkpoint), runtime_(runtime) {
    RefuseOtherParallelism(checkpoint);
    for (const std::string& name : checkpoint.names) {
      if (ZeroRankOf(name, kOptimizerSuffix)) prefix_ = name.substr(0, name.find(kRankPrefix));
    }
    optimizer_.emplace(checkpoint.Open(OptimizerName(0)), runtime);
    ReadLayout(*optimizer_);
    model_file_.emplace(checkpoint.Open(stage_ == 3 ? ModelName(0) : kWholeModelFile), runtime);
    // Refuse a checkpoint that uses DeepSpeed's AutoEP (expert parallelism), which spreads experts across ranks. Only
    // the *_model_states.pt file shows whether AutoEP was used.
    for (const char* key : {"ds_autoep_layers", "autoep_layers"}) {
      if (model_file_->root().Find(key).size() > 0) RefuseParallelism(model_file_->file.name, "AutoEP expert");
    }
    ranks_.resize(world_size_);
    ParallelFor(world_size_, runtime.threads, [&](size_t rank) { ranks_[rank] = ReadRank(rank); });
    for (const ZeroRank& rank : ranks_) {
      if (rank.step == ranks_.front().step) continue;
      throw Error(kMalformed, rank.files.front().name, "this rank is from another step than rank 0",
                  "use files from one and the same save");
    }
  }

  Model Read() && {
    const std::vector<Value> groups = ShapesByGroup();
    if (stage_ == 3) {
      CutAcrossRanks(groups);
    } else {
      CutEachGroup(groups);
    }
    AddFrozen();
    // AddAliases adds the tied weights, and must run before AddRestOfModule. Otherwise AddRestOfModule would take those
    // weights from *_model_states.pt, where they have lower precision.
    AddAliases();
    AddRestOfModule();
    model_file_->AddMetadata(model_);
    optimizer_->AddMetadata(model_);
    model_.files = {model_file_->file};
    model_.checks = {model_file_->archive.CheckOfOtherMembers()};
    for (const ZeroRank& rank : ranks_) {
      std::ranges::copy(rank.files, std::back_inserter(model_.files));
      std::ranges::copy(rank.checks, std::back_inserter(model_.checks));
    }
    return std::move(model_);
  }

 private:
  std::string OptimizerName(uint64_t rank) const {
    return fmt::format("{}{}{}{}", prefix_, kRankPrefix, rank, kOptimizerSuffix);
  }
  static std::string ModelName(uint64_t rank) { return fmt::format("{}{}{}", kRankPrefix, rank, kModelSuffix); }

  static std::pair<int64_t, uint64_t> StageAndWorldSizeOf(const RankFile& file) {
    const Value stage = file.optimizer().Find("zero_stage");
    const Value count = file.optimizer().Find("partition_count");
    int64_t most = count.integer();
    for (size_t group = 0; group < count.size(); ++group) most = std::max(most, count[group].integer());
    return {(stage.Is(Value::Kind::kObject) ? stage[Value::kArguments][0] : stage).integer(), most};
  }

  void ReadLayout(const RankFile& first) {
    std::tie(stage_, world_size_) = StageAndWorldSizeOf(first);
    if (stage_ < 1 || stage_ > 3 || world_size_ == 0 || world_size_ > kMaxShards) {
      throw Error(kUnsupported, first.file.name, "it does not give a ZeRO stage of 1, 2 or 3, and a number of ranks",
                  fmt::format("open {} instead", kWholeModelFile));
    }
    for (const std::string& name : checkpoint_.names) {
      const std::optional<uint64_t> rank = ZeroRankOf(name, kOptimizerSuffix);
      if (!rank || (*rank < world_size_ && name == OptimizerName(*rank))) continue;
      throw Error(kUnsupported, checkpoint_.folder->Describe(name),
                  "it is not one of this checkpoint's " + Counted(world_size_, "rank"), "move it away");
    }
  }

  ZeroRank ReadRank(uint64_t number) {
    ZeroRank rank;
    const auto read = [&](const std::string& name, RankFile* parsed, const std::function<void(RankFile&)>& take) {
      std::optional<RankFile> own;
      RankFile& file = parsed != nullptr ? *parsed : own.emplace(checkpoint_.Open(name), runtime_);
      take(file);
      if (&file == &*model_file_) return;
      rank.files.push_back(file.file);
      rank.checks.push_back(file.archive.CheckOfOtherMembers());
    };
    read(OptimizerName(number), number == 0 ? &*optimizer_ : nullptr, [&](RankFile& file) {
      if (StageAndWorldSizeOf(file) != std::pair(stage_, world_size_))
        file.Fail("its stage or number of ranks is not rank 0's");
      rank.step = file.StepsTaken();
      const Value groups = file.optimizer().Find(stage_ == 3 ? "fp32_flat_groups" : "single_partition_of_fp32_groups");
      RequireAtMost(groups.size(), kMaxShards, "groups", file.file.name);
      for (size_t group = 0; group < groups.size(); ++group)
        rank.groups.push_back(file.archive.Rebuild(groups[group], "the flat weights"));
    });
    if (stage_ < 3) return rank;
    read(ModelName(number), number == 0 ? &*model_file_ : nullptr, [&](RankFile& file) {
      rank.step += " " + std::to_string(file.root().Find("global_steps").integer());
      ForEachEntry(file.root().Find("frozen_param_fragments"), [&](const std::string& name, const Value& fragment) {
        rank.frozen.emplace(name, file.archive.Rebuild(fragment, name));
      });
    });
    return rank;
  }

  void ForEachEntry(const Value& dict, const std::function<void(const std::string&, const Value&)>& visit) const {
    const Value entries = dict.entries();
    for (size_t index = 0; entries.Is(Value::Kind::kDict) && index < entries.size(); index += 2) {
      // Bound the work, because a pickle can reference one name or dict any number of times.
      const uint64_t cost = 1 + entries[index].text().size() / 256;
      const uint64_t total = work_.fetch_add(cost) + cost;
      RequireAtMost(total, 4 * kMaxTensors, "entries", model_file_->file.name);
      visit(std::string(entries[index].text()), entries[index + 1]);
    }
  }

  std::vector<Value> ShapesByGroup() const {
    Value shapes = model_file_->root().Find("param_shapes");
    if (shapes.Is(Value::Kind::kNone)) shapes = optimizer_->root().Find("param_shapes");
    if (shapes.entries().Is(Value::Kind::kDict)) return {shapes};
    if (!shapes.Is(Value::Kind::kList)) model_file_->Fail("it does not give the parameters' shapes");
    std::vector<Value> groups;
    for (size_t group = 0; group < std::min<size_t>(shapes.size(), kMaxShards); ++group)
      groups.push_back(shapes[group]);
    return groups;
  }

  Shape ShapeOf(const std::string& name, const Value& size) const {
    Shape shape;
    if (!pytorch::AppendCounts(size, shape) || Product(shape).value_or(kMaxSize) > kMaxSize / 32)
      model_file_->Fail("the shape of " + Quoted(name) + " makes no sense");
    return shape;
  }

  // Concatenates 1-D tensors. Throws if the tensors differ in type, or if their type packs several values into one
  // element.
  Tensor Joined(std::span<const Tensor> parts) const {
    std::vector<SourcePtr> data;
    for (const Tensor& part : parts) {
      if (part.dtype != parts.front().dtype || part.dtype->block_elements > 1)
        model_file_->Fail("the ranks' weights differ in type");
      data.push_back(part.data);
    }
    const SourcePtr all = Concat(std::move(data));
    const DType* dtype = parts.empty() ? &dtypes::kF32 : parts.front().dtype;
    return {"", dtype, {all->size() / dtype->block_bytes}, all};
  }

  SourcePtr Elements(const Tensor& flat, uint64_t first, uint64_t count, const std::string& name) const {
    if (!Extent{first, count}.FitsIn(flat.shape[0])) model_file_->Fail("the ranks' weights end before " + Quoted(name));
    return Slice(flat.data, {first * flat.dtype->block_bytes, count * flat.dtype->block_bytes});
  }

  void Add(Tensor tensor) {
    if (places_.try_emplace(tensor.name, model_.tensors.size()).second) model_.tensors.push_back(std::move(tensor));
  }

  // Rebuilds the parameters for ZeRO stages 1 and 2. These stages concatenate each optimiser parameter group into one
  // vector, and give each rank one contiguous part of that vector.
  void CutEachGroup(std::span<const Value> groups) {
    const Value paddings = optimizer_->optimizer().Find("param_alignment_paddings");
    for (size_t group = 0; group < groups.size(); ++group) {
      std::vector<Tensor> parts;
      for (const ZeroRank& rank : ranks_) {
        if (rank.groups.size() != groups.size())
          model_file_->Fail("the ranks have different numbers of parameter groups");
        parts.push_back(rank.groups[group]);
      }
      const Tensor flat = Joined(parts);
      uint64_t used = 0;
      size_t position = 0;
      ForEachEntry(groups[group], [&](const std::string& name, const Value& size) {
        const Shape shape = ShapeOf(name, size);
        Add({name, flat.dtype, shape, Elements(flat, used, Product(shape).value(), name)});
        used += Product(shape).value() + std::clamp<int64_t>(paddings[group][position++].integer(), 0, INT32_MAX);
      });
      RequireAllUsed(RoundUp(used, 2 * world_size_), RoundUp(flat.shape[0], 2 * world_size_));
    }
  }

  // Rebuilds the parameters for ZeRO stage 3. This stage pads each parameter at the end and splits it into equal
  // pieces, one for each rank.
  void CutAcrossRanks(std::span<const Value> groups) {
    std::vector<Tensor> flats;
    for (const ZeroRank& rank : ranks_) flats.push_back(Joined(rank.groups));
    const DType* dtype = Joined(flats).dtype;
    uint64_t used = 0;
    for (const Value& group : groups) {
      ForEachEntry(group, [&](const std::string& name, const Value& size) {
        const Shape shape = ShapeOf(name, size);
        const uint64_t piece = DivideUp(Product(shape).value(), world_size_);
        std::vector<Tensor> pieces;
        for (const Tensor& flat : flats) pieces.push_back({"", dtype, {}, Elements(flat, used, piece, name)});
        Add({name, dtype, shape, Elements(Joined(pieces), 0, Product(shape).value(), name)});
        used += piece;
      });
    }
    for (const Tensor& flat : flats) RequireAllUsed(used, flat.shape[0]);
  }

  void RequireAllUsed(uint64_t used, uint64_t present) const {
    if (used != present)
      model_file_->Fail(
          fmt::format("its shapes account for {} weights where the optimiser's files have {}", used, present));
  }

  void AddFrozen() {
    const Value whole_ones = model_file_->root().Find("frozen_param_fragments");
    if (stage_ < 3)
      return ForEachEntry(whole_ones, [&](const std::string& name, const Value& tensor) {
        Add(model_file_->archive.Rebuild(tensor, name));
      });
    ForEachEntry(model_file_->root().Find("frozen_param_shapes"), [&](const std::string& name, const Value& size) {
      const Shape shape = ShapeOf(name, size);
      std::vector<Tensor> pieces;
      for (const ZeroRank& rank : ranks_) {
        const auto piece = rank.frozen.find(name);
        if (piece == rank.frozen.end() ||
            piece->second.element_count() != DivideUp(Product(shape).value(), world_size_)) {
          model_file_->Fail("a rank lacks its piece of " + Quoted(name));
        }
        pieces.push_back(piece->second);
      }
      const Tensor flat = Joined(pieces);
      Add({name, flat.dtype, shape, Elements(flat, 0, Product(shape).value(), name)});
    });
  }

  void AddAliases() {
    ForEachEntry(model_file_->root().Find("shared_params"), [&](const std::string& alias, const Value& original) {
      const auto place = places_.find(std::string(original.text()));
      if (place == places_.end()) return;
      Tensor tensor = model_.tensors[place->second];
      tensor.name = alias;
      Add(std::move(tensor));
    });
  }

  // Adds the tensors that only the *_model_states.pt file has. These are the buffers and, in ZeRO stage 1, the frozen
  // parameters. Floating-point buffers are cast to F32, as DeepSpeed's own conversion script does.
  void AddRestOfModule() {
    std::set<std::string_view> buffers;
    const Value names = model_file_->root().Find("buffer_names");
    for (size_t index = 0; index < names.size(); ++index) buffers.insert(names[index].text());
    ForEachEntry(model_file_->root().Find("module"), [&](const std::string& name, const Value& value) {
      if (places_.contains(name) || value.Is(Value::Kind::kNone)) return;
      if (!pytorch::IsTensor(value))
        return model_.skipped.push_back({name, "it is a module's extra state", Skipped::Kind::kOtherData});
      const Tensor tensor = model_file_->archive.Rebuild(value, name);
      if (buffers.contains(name)) {
        Add(tensor.dtype->kind == DType::Kind::kFloat && tensor.dtype != &dtypes::kF32
                ? CastTo(dtypes::kF32, tensor, runtime_)
                : tensor);
      } else if (stage_ == 3 && tensor.shape == Shape{0}) {
        model_.skipped.push_back({name, "no rank has saved a piece of it"});
      } else {
        Add(tensor);
      }
    });
  }

  const Checkpoint& checkpoint_;
  Runtime& runtime_;
  std::string prefix_;
  std::optional<RankFile> optimizer_;   // Rank 0's optimiser file.
  std::optional<RankFile> model_file_;  // Rank 0's model file.
  int64_t stage_ = 0;
  uint64_t world_size_ = 0;
  std::vector<ZeroRank> ranks_;
  mutable std::atomic<uint64_t> work_ = 0;
  Model model_{.format = "zero"};
  std::unordered_map<std::string, size_t> places_;
};

Model ReadZero(const Checkpoint& checkpoint, Runtime& runtime) { return ZeroReader(checkpoint, runtime).Read(); }

}  // namespace

const CheckpointFormat kZero = {FindZero, ReadZero, DescribeZeroRank};

}  // namespace tensormount
