#include "formats/pytorch/sharded_tensor.h"

#include "model/limits.h"

namespace tensormount::pytorch {
namespace {

// Returns the pickled state of a ShardedTensor: a tuple that starts with this rank's shards and the whole tensor's
// metadata. Older versions of PyTorch pickle a ShardedTensor as an ordinary object, and newer ones as a subclass of
// Tensor.
std::optional<pickle::Value> StateOfShardedTensor(const pickle::Value& value) {
  if (value.callable().ends_with(".ShardedTensor")) return value[pickle::Value::kState];
  const bool is_subclass = value.callable().starts_with("torch._tensor._rebuild_from_type");
  if (!is_subclass || !value[pickle::Value::kArguments][1].text().ends_with(".ShardedTensor")) return std::nullopt;
  return value[pickle::Value::kArguments][3];
}

}  // namespace

std::optional<ShardedTensor> ShardedTensor::Of(const pickle::Value& value) {
  const std::optional<pickle::Value> state = StateOfShardedTensor(value);
  if (!state) return std::nullopt;
  ShardedTensor tensor;
  const pickle::Value shards = (*state)[0];
  if (!shards.Is(pickle::Value::Kind::kList) || shards.size() > kMaxShards ||
      !AppendCounts((*state)[1].Find("size"), tensor.whole)) {
    return ShardedTensor{.why_unsupported = "its shape and its shards are not recorded"};
  }
  for (size_t index = 0; index < shards.size(); ++index) {
    Shard shard{shards[index].Find("tensor")};
    const pickle::Value place = shards[index].Find("metadata");
    const bool is_placed = AppendCounts(place.Find("shard_offsets"), shard.box.start) &&
                           AppendCounts(place.Find("shard_sizes"), shard.box.size) &&
                           shard.box.start.size() == tensor.whole.size() &&
                           shard.box.size.size() == tensor.whole.size();
    if (!is_placed) return ShardedTensor{.why_unsupported = "the place of one of its shards is not recorded"};
    // When FSDP is combined with tensor parallelism, each shard is itself a DTensor or a ShardedTensor.
    if (!shard.local.callable().starts_with("torch._utils._rebuild_tensor"))
      return ShardedTensor{.why_unsupported = "its shards are not plain tensors, which is not handled"};
    tensor.shards.push_back(std::move(shard));
  }
  return tensor;
}

}  // namespace tensormount::pytorch
