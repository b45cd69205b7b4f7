// Reads the per-rank files that PyTorch's HuggingFaceStorageWriter saves before it consolidates them. They are named
// shard-RANK-model-FILE-of-FILES.safetensors.
#include <fmt/core.h>

#include <map>
#include <set>

#include "base/text.h"
#include "formats/checkpoint/boxed_tensor.h"
#include "formats/checkpoint/dcp_records.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/shard_name.h"
#include "model/names.h"

namespace tensormount {
namespace {

// Returns RANK from a name of the form shard-RANK-model-*.safetensors. These ranks are numbered from 1.
std::optional<uint64_t> RankOfShard(const std::string& name) {
  const std::optional<ShardName> shard = ShardName::Parse(name);
  return shard && shard->extension == ".safetensors" ? NumberIn(shard->stem, "shard-", "-model") : std::nullopt;
}

std::vector<std::string> FindDcpSafetensors(std::span<const std::string> names) {
  std::vector<std::string> own;
  std::ranges::copy_if(names, std::back_inserter(own),
                       [](const std::string& name) { return RankOfShard(name).has_value(); });
  return own;
}

// Throws if the file names show that a file is missing. Each name has a rank and a file number. A rank may skip a
// number, if other ranks already cover that file's tensors. So this function checks three things:
// - Every rank, up to the highest one seen, has at least one file.
// - Every file number occurs for at least one rank.
// - The last rank has every file number. That is stricter than the format, so the user may waive this check with
//   assume=all_ranks. The waiver does not cover a number that all the other ranks have, if there are at least two.
// Losing a file of an earlier rank leaves a gap in a tensor, which is detected later. Losing a file of the last rank
// only makes tensors shorter. That loss would go unnoticed, because the checkpoint records neither the tensors' full
// shapes nor the number of ranks.
void RequireEveryRankAndFile(const Checkpoint& checkpoint, const Runtime& runtime) {
  ShardName last = ShardName::Parse(checkpoint.names.back()).value();
  const uint64_t ranks = RankOfShard(checkpoint.names.back()).value();
  RequireAtMost(Multiply(ranks, last.count).value_or(kMaxSize), kMaxShards, "files", checkpoint.folder->Describe(""));
  const auto name_of = [&](uint64_t rank, uint64_t number) {
    last.stem = fmt::format("shard-{:0{}}-model", rank, last.digits);
    return last.Sibling(number);
  };
  std::set<std::string> left(checkpoint.names.begin(), checkpoint.names.end());
  std::vector<uint64_t> ranks_with(last.count + 1);
  std::vector<uint64_t> lacking;
  for (uint64_t rank = 1; rank <= ranks; ++rank) {
    lacking.clear();
    for (uint64_t number = 1; number <= last.count; ++number) {
      const size_t found = left.erase(name_of(rank, number));
      ranks_with[number] += found;
      if (found == 0) lacking.push_back(number);
    }
    if (lacking.size() == last.count) checkpoint.FailMissing(name_of(rank, 1));
  }
  if (!left.empty()) {
    throw Error(kUnsupported, checkpoint.folder->Describe(*left.begin()),
                "it is not from the same checkpoint as " + checkpoint.names.back(), "move it away");
  }
  for (const uint64_t number : lacking) {
    const bool is_in_all_others = ranks > 2 && ranks_with[number] == ranks - 1;
    if (ranks_with[number] == 0 || is_in_all_others) checkpoint.FailMissing(name_of(ranks, number));
    RequireAllRanksAssumed(checkpoint.folder->Describe(name_of(ranks, number)),
                           "there is no such file, and if there was one, tensors are cut short", runtime);
  }
}

// Assembles one tensor from its saved parts. The tensor's full shape is not recorded, so use the smallest shape that
// contains all the parts.
void AddSavedBoxes(std::span<const dcp::SavedBox> saved, bool compares_replicas, Model& model) {
  const Tensor& first = saved.front().tensor;
  BoxedTensor boxed{first.name, first.dtype, first.shape};
  std::vector<SourcePtr> contents;
  for (const auto& [tensor, start] : saved) {
    if (tensor.dtype != first.dtype || tensor.shape.size() != first.shape.size() || start.size() > kMaxDimensions) {
      model.skipped.push_back({first.name, "its parts differ in type or dimensions", Skipped::Kind::kLost});
      return;
    }
    for (size_t axis = 0; axis < start.size(); ++axis) {
      boxed.shape[axis] = std::max(boxed.shape[axis], Add(start[axis], tensor.shape[axis]).value_or(kMaxSize));
    }
    boxed.boxes.Add(start, tensor.shape);
    contents.push_back(tensor.data);
  }
  boxed.AddTo(model, ContentsOf(std::move(contents)), compares_replicas);
}

using BoxesByName = std::map<std::string, std::vector<dcp::SavedBox>, decltype(&NaturalLess)>;

// Whether the tensor's last piece is short, which shows that no later rank is missing. PyTorch cuts a tensor into
// pieces of ceil(rows / ranks) rows, so only the last rank's piece is short: 21 rows over 4 ranks gives 6, 6, 6 and 3.
// Returns false unless a full piece has more rows than there are ranks. With smaller pieces, an earlier rank's piece
// can be the short one: 5 rows over 4 ranks gives 2, 2, 1 and 0.
bool EndsWithShortPiece(std::span<const dcp::SavedBox> boxes, uint64_t ranks) {
  const Shape& piece = boxes.front().tensor.shape;
  const dcp::SavedBox& last = boxes.back();
  if (boxes.size() != ranks || last.start.size() != piece.size()) return false;
  for (size_t axis = 0; axis < piece.size(); ++axis) {
    if (piece[axis] > ranks && last.tensor.shape[axis] < piece[axis] &&
        Multiply(piece[axis], ranks - 1) == last.start[axis])
      return true;
  }
  return false;
}

bool IsCutAlong(std::span<const dcp::SavedBox> boxes, size_t axis) {
  return std::ranges::any_of(boxes,
                             [&](const dcp::SavedBox& box) { return axis < box.start.size() && box.start[axis] > 0; });
}

bool IsWholeInEveryRank(std::span<const dcp::SavedBox> boxes, uint64_t ranks) {
  return boxes.size() == ranks && ranks > 1 && boxes.front().start == boxes.back().start;
}

// Returns the vocabulary size and the hidden size from config.json. Each is 0 if it is not given.
std::array<uint64_t, 2> EmbeddingShapeIn(const Folder& folder) {
  if (!folder.Find("config.json")) return {};
  const SourcePtr file = folder.Open("config.json");
  const JsonInput config(*file, {0, file->size()}, "the file");
  const auto number = [&](std::initializer_list<const char*> keys) -> uint64_t {
    uint64_t value = 0;
    for (const char* key : keys) {
      if (config.root()[key].get(value) == simdjson::SUCCESS) return value;
      if (config.root()["text_config"][key].get(value) == simdjson::SUCCESS) return value;
    }
    return 0;
  };
  return {number({"vocab_size"}), number({"hidden_size", "n_embd", "d_model"})};
}

// Returns a reason to suspect that the last rank's files are missing, or an empty string if the checkpoint is evidently
// complete. Such a loss is hard to detect, because it only shortens the tensors and leaves no gaps.
std::string WhyLastRankMayBeMissing(const Checkpoint& checkpoint, const BoxesByName& by_name, const Model& model) {
  const uint64_t ranks = RankOfShard(checkpoint.names.back()).value();
  if (std::ranges::any_of(by_name, [&](const auto& one) { return EndsWithShortPiece(one.second, ranks); }) ||
      std::ranges::all_of(by_name, [&](const auto& one) { return IsWholeInEveryRank(one.second, ranks); })) {
    return "";
  }
  std::string reason =
      fmt::format("it has {}, and no config.json shows that its tensors are whole", Counted(ranks, "rank"));
  const auto [vocabulary, width] = EmbeddingShapeIn(*checkpoint.configuration);
  for (const Tensor& tensor : model.tensors) {
    if (vocabulary == 0 || tensor.shape.size() != 2 || !IsTokenEmbedding(tensor.name)) continue;
    const std::vector<dcp::SavedBox>& boxes = by_name.at(tensor.name);
    const bool is_cut_by_columns = IsCutAlong(boxes, 1) || ranks == 1;
    if (tensor.shape[0] < vocabulary || (is_cut_by_columns && tensor.shape[1] < width)) {
      reason = fmt::format("{} is {}, where config.json calls for {}x{}, so a rank is missing", Quoted(tensor.name),
                           ShapeText(tensor.shape), vocabulary, width);
    } else if (is_cut_by_columns ? width > 0 : IsCutAlong(boxes, 0)) {
      return "";
    }
  }
  return reason;
}

Model ReadDcpSafetensors(const Checkpoint& checkpoint, Runtime& runtime) {
  RequireEveryRankAndFile(checkpoint, runtime);
  const std::vector<std::string>& names = checkpoint.names;
  Model model{.format = "dcp"};
  model.files.resize(names.size());
  BoxesByName by_name(NaturalLess);
  std::map<std::string, Skipped> skipped;
  ParallelInOrder(names.size(), runtime.threads, [&](size_t index) -> OrderedStep {
    model.files[index] = checkpoint.Open(names[index]);
    std::vector<Skipped> unread;
    const std::vector<dcp::SavedBox> boxes = dcp::ReadSavedBoxes(model.files[index].stored, unread);
    return [&, boxes, unread] {
      for (const dcp::SavedBox& box : boxes) by_name[box.tensor.name].push_back(box);
      for (const Skipped& one : unread) skipped.emplace(one.name, one);
    };
  });
  for (const auto& [name, boxes] : by_name) {
    if (!skipped.contains(name)) AddSavedBoxes(boxes, runtime.verify, model);
  }
  for (const auto& [name, one] : skipped) model.skipped.push_back(one);
  if (const std::string reason = WhyLastRankMayBeMissing(checkpoint, by_name, model); !reason.empty())
    RequireAllRanksAssumed(checkpoint.folder->Describe(""), reason, runtime);
  return model;
}

}  // namespace

const CheckpointFormat kDcpSafetensors = {FindDcpSafetensors, ReadDcpSafetensors};

}  // namespace tensormount
