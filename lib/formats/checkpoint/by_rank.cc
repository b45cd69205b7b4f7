// Reads checkpoints in which each rank saved its DTensors or ShardedTensors to its own torch.save file. The verl
// trainer writes these, and names the files KIND_world_size_W_rank_R.pt.
#include <fmt/core.h>

#include <map>
#include <set>

#include "formats/checkpoint/boxed_tensor.h"
#include "formats/formats.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/dtensor.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/sharded_tensor.h"
#include "model/box.h"

namespace tensormount {
namespace {

struct RankName {
  static std::optional<RankName> Parse(const std::string& name) {
    const size_t world = name.rfind("_world_size_");
    const size_t rank = name.rfind("_rank_");
    if (world == std::string::npos || rank == std::string::npos || rank < world) return std::nullopt;
    const std::optional<uint64_t> count = NumberIn(name.substr(world, rank - world), "_world_size_", "");
    const std::optional<uint64_t> number = NumberIn(name.substr(rank), "_rank_", ".pt");
    // Each rank's extra_state file is independent, and holds no shards of tensors.
    if (!count || !number || *number >= *count || name.starts_with("extra_state_")) return std::nullopt;
    return RankName{name.substr(0, world), *count, *number};
  }

  std::string Sibling(std::string_view number) const {
    return fmt::format("{}_world_size_{}_rank_{}.pt", kind, world_size, number);
  }

  std::string kind;
  uint64_t world_size;
  uint64_t rank;
};

// Picks from `names` the per-rank files that hold the model's weights. The optimiser's files are never picked.
std::vector<std::string> FindByRank(std::span<const std::string> names) {
  std::map<std::string, std::vector<std::string>> by_kind;
  for (const std::string& name : names) {
    if (const std::optional<RankName> parsed = RankName::Parse(name)) by_kind[parsed->kind].push_back(name);
  }
  by_kind.erase("optim");
  return by_kind.size() == 1 ? by_kind.begin()->second : by_kind["model"];
}

std::optional<Skipped> DescribeRank(const std::string& name) {
  const std::optional<RankName> parsed = RankName::Parse(name);
  if (!parsed || parsed->world_size == 1) return std::nullopt;
  return Skipped{parsed->Sibling("*"),
                 fmt::format("this file is only rank {}'s part of these {}{}", parsed->rank, parsed->world_size,
                             parsed->kind == "model" ? "; open their folder" : ""),
                 Skipped::Kind::kWeight, Skipped::Scope::kOtherRanks};
}

std::optional<std::string> NextRank(const std::string& name) {
  const std::optional<RankName> parsed = RankName::Parse(name);
  if (!parsed) return std::nullopt;
  return parsed->Sibling(std::to_string((parsed->rank + 1) % parsed->world_size));
}

// One rank's shard of one tensor. For a DTensor, `cuts` gives the tensor dimension that each mesh axis shards, and
// `coordinate` is the rank's position in the mesh. For any other tensor, both are empty.
struct RankShard {
  Tensor local;
  Shape whole;
  std::vector<std::optional<size_t>> cuts;
  std::vector<uint64_t> coordinate;
  std::optional<Key> likeness;
  // Set for a ShardedTensor, which records where the shard lies in the whole tensor. `cuts` is then not used.
  std::optional<Box> box;
};

struct RankContents {
  Model rest;
  std::vector<RankShard> shares;
  std::vector<std::string> held_elsewhere;  // Tensors of which this rank has no shard.
  bool is_distributed = false;
};

RankContents ReadRank(const ModelFile& file, uint64_t rank, Runtime& runtime) {
  pytorch::Archive archive(file.stored, runtime);
  const pytorch::Storages storages = archive.storages();
  RankContents contents;
  const auto add = [&](RankShard share) {
    contents.shares.push_back(std::move(share));
    RequireAtMost(contents.shares.size(), kMaxTensors, "tensors", file.name);
  };
  const auto take_tensor = [&](const pickle::Value& value, const std::string& name) {
    if (const std::optional<pytorch::ShardedTensor> sharded = pytorch::ShardedTensor::Of(value)) {
      contents.is_distributed = true;
      if (name.ends_with("_flat_param")) {
        contents.rest.skipped.push_back(
            {name, "it is FSDP1's LOCAL_STATE_DICT, which does not say where each weight lies"});
        return true;
      }
      if (!sharded->why_unsupported.empty()) contents.rest.skipped.push_back({name, sharded->why_unsupported});
      if (sharded->shards.empty()) contents.held_elsewhere.push_back(name);
      for (const auto& [local, box] : sharded->shards)
        add({.local = archive.Rebuild(local, name),
             .whole = sharded->whole,
             .likeness = archive.FingerprintOf(local),
             .box = box});
      return true;
    }
    std::optional<pytorch::DTensor> tensor = pytorch::DTensor::Of(value);
    if (!tensor) {
      if (!pytorch::AddIfTensor(value, name, storages, contents.rest)) return false;
      for (const Tensor& plain : std::exchange(contents.rest.tensors, {})) {
        add({.local = plain, .whole = plain.shape, .likeness = archive.FingerprintOf(value)});
      }
      return true;
    }
    contents.is_distributed = true;
    const std::vector<uint64_t> coordinate = tensor->coordinate.value_or(std::vector{rank});
    if (tensor->why_unsupported.empty() && coordinate.size() != tensor->cuts.size())
      tensor->why_unsupported = "a rank's place in its mesh is not recorded";
    if (tensor->why_unsupported.empty()) {
      add({archive.Rebuild(tensor->local, name), tensor->whole, tensor->cuts, coordinate,
           archive.FingerprintOf(tensor->local)});
    } else {
      contents.rest.skipped.push_back({name, tensor->why_unsupported});
    }
    return true;
  };
  pytorch::Flatten(*archive.Parse(), "", "tensor", storages, contents.rest, take_tensor);
  contents.rest.checks.push_back(archive.CheckOfOtherMembers());
  return contents;
}

// Returns where the shard lies in the whole tensor. Starting from the whole tensor, each mesh axis in turn splits the
// current region as torch.chunk would, so the last pieces may be short or empty.
Box BoxOf(const RankShard& share, std::span<const uint64_t> mesh) {
  if (share.box) return *share.box;
  Box box{Shape(share.whole.size()), share.whole};
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    if (!share.cuts[axis]) continue;
    uint64_t& size = box.size[*share.cuts[axis]];
    const uint64_t piece = DivideUp(size, mesh[axis]);
    const uint64_t before = std::min(size, piece * share.coordinate[axis]);
    box.start[*share.cuts[axis]] += before;
    size = std::min(piece, size - before);
  }
  return box;
}

bool HaveSameValues(const RankShard& a, const RankShard& b) {
  if (&a == &b || (a.likeness && a.likeness == b.likeness)) return true;
  for (uint64_t offset = 0; offset < a.local.data->size(); offset += kMiB) {
    const Extent extent = Extent{offset, kMiB}.Overlap({0, a.local.data->size()});
    if (a.local.data->Read(extent).text() != b.local.data->Read(extent).text()) return false;
  }
  return true;
}

void AddRankShards(std::span<const RankShard> shares, Model& model) {
  const RankShard& first = shares.front();
  const auto lose = [&](std::string reason) {
    model.skipped.push_back({first.local.name, std::move(reason), Skipped::Kind::kLost});
  };
  if (first.cuts.empty() && !first.box && first.local.dtype->block_elements > 1)
    return model.tensors.push_back(first.local);
  Shape mesh(first.cuts.size());
  for (const RankShard& share : shares) {
    if (share.whole != first.whole || share.cuts != first.cuts || share.local.dtype != first.local.dtype) {
      return lose("the ranks differ on its type, shape or placement");
    }
    for (size_t axis = 0; axis < mesh.size(); ++axis) mesh[axis] = std::max(mesh[axis], share.coordinate[axis] + 1);
  }
  BoxedTensor boxed{first.local.name, first.local.dtype, first.whole};
  std::vector<SourcePtr> contents;
  std::map<std::pair<Shape, Shape>, const RankShard*> by_box;
  for (const RankShard& share : shares) {
    const Box box = BoxOf(share, mesh);
    const Shape expected = pytorch::InElements(box.size, *boxed.dtype);
    if (share.local.shape != expected && (Product(expected) != 0 || share.local.element_count() != 0)) {
      return lose(fmt::format("a rank has {} of it, where its placement gives {}", ShapeText(share.local.shape),
                              ShapeText(expected)));
    }
    // Shards with the same name and position should be replicas, but check that their values really are equal. Training
    // code may put a different MoE expert on each rank, under the same name and position.
    const RankShard& twin = *by_box.try_emplace(std::pair(box.start, box.size), &share).first->second;
    if (!HaveSameValues(twin, share))
      return model.skipped.push_back({boxed.name, "ranks that should have equal copies of it do not"});
    boxed.boxes.Add(box.start, box.size);
    contents.push_back(share.local.data);
  }
  boxed.AddTo(model, ContentsOf(std::move(contents)));
}

Model ReadByRank(const Checkpoint& checkpoint, Runtime& runtime) {
  const RankName set = RankName::Parse(checkpoint.names.front()).value();
  if (RankName::Parse(checkpoint.names.back()).value().world_size != set.world_size) {
    throw Error(kUnsupported, checkpoint.folder->Describe(checkpoint.names.back()),
                "it is not from the same checkpoint as " + checkpoint.names.front(), "move one set away");
  }
  RequireAtMost(set.world_size, kMaxShards, "ranks", checkpoint.folder->Describe(""));
  Model model{.format = "dtensor"};
  model.files.resize(set.world_size);
  std::vector<std::vector<RankShard>> tensors;
  std::unordered_map<std::string, size_t> places;
  std::map<std::string, Skipped> skipped;
  std::set<std::string> held_elsewhere;
  bool is_distributed = false;
  ParallelInOrder(set.world_size, runtime.threads, [&](size_t rank) -> OrderedStep {
    model.files[rank] = checkpoint.Open(set.Sibling(std::to_string(rank)));
    return [&, rank, contents = std::make_shared<RankContents>(ReadRank(model.files[rank], rank, runtime))] {
      for (RankShard& share : contents->shares) {
        const auto [place, is_new] = places.try_emplace(share.local.name, tensors.size());
        if (is_new) tensors.emplace_back();
        tensors[place->second].push_back(std::move(share));
      }
      for (const Skipped& one : contents->rest.skipped) skipped.emplace(one.name, one);
      held_elsewhere.insert(contents->held_elsewhere.begin(), contents->held_elsewhere.end());
      model.checks.push_back(contents->rest.checks.front());
      if (rank == 0) model.metadata = std::move(contents->rest.metadata);
      is_distributed |= contents->is_distributed;
    };
  });
  if (!is_distributed && set.world_size > 1) {
    throw Error(kUnsupported, model.files.front().name,
                "it holds no DTensors or ShardedTensors, so nothing says how the ranks' tensors fit together",
                "save it with FSDP2, or as a sharded state dict");
  }
  for (const std::string& name : held_elsewhere) {
    if (!places.contains(name)) skipped.emplace(name, Skipped{name, "no rank has a shard of it", Skipped::Kind::kLost});
  }
  for (const std::vector<RankShard>& shares : tensors) {
    if (!skipped.contains(shares.front().local.name)) AddRankShards(shares, model);
  }
  for (const auto& [name, one] : skipped) model.skipped.push_back(one);
  return model;
}

}  // namespace

const CheckpointFormat kByRank = {FindByRank, ReadByRank, DescribeRank, NextRank};

}  // namespace tensormount
