#include "ops/convert.h"

#include <fmt/core.h>

#include <unordered_set>

#include "base/log.h"
#include "base/text.h"
#include "model/limits.h"
#include "model/values.h"

namespace tensormount {
namespace {

// Counters and masks keep their type where they can, and otherwise their exact values.
Tensor Cast(const Tensor& tensor, const ConvertOptions& options, Runtime& runtime) {
  if (options.dtype == nullptr || !WhyUndecodable(tensor).empty()) return tensor;
  const bool is_weight = tensor.dtype->kind == DType::Kind::kFloat || tensor.dtype->kind == DType::Kind::kQuantised;
  if (!is_weight && options.writer->objection(tensor).empty()) return tensor;
  Tensor cast = CastTo(*options.dtype, tensor, runtime, !is_weight);
  if (cast.shape.empty() && !options.writer->objection(cast).empty()) {
    LogWarning(fmt::format("{} has no scalars, so {} gets shape 1", options.writer->name, Quoted(cast.name)));
    cast.shape = {1};
  }
  return cast;
}

void RequireExact(const Model& model, const std::string& source, const ConvertOptions& options) {
  const Writer& writer = *options.writer;
  if (model.tensors.empty()) throw Error(source, "it has no tensors", "there is nothing to convert");
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : model.tensors) {
    const std::string objection =
        names.insert(tensor.name).second ? writer.objection(tensor) : "the name is used twice";
    if (options.dtype != nullptr && tensor.dtype->kind == DType::Kind::kQuantised) {
      throw Error(source,
                  fmt::format("tensor {} cannot become {}: {}", Quoted(tensor.name), options.dtype->name,
                              WhyUndecodable(tensor)),
                  "convert the unquantised model");
    }
    if (objection.empty()) continue;
    throw Error(source, fmt::format("{} cannot hold tensor {}: {}", writer.name, Quoted(tensor.name), objection),
                options.dtype == nullptr && WhyUndecodable(tensor).empty() ? "choose another format, or try --dtype f32"
                                                                           : "choose another format");
  }
}

// Or the result could not be opened. Any two neighbouring shards hold more than the size together.
void RequireFewEnoughShards(const Model& model, const ConvertOptions& options) {
  const bool cuts_tensors = options.writer->sets == Writer::Sets::kAlways;
  if (options.shard_size && (cuts_tensors || model.tensors.size() > kMostShards) &&
      model.tensor_bytes() / *options.shard_size >= kMostShards / 2) {
    throw UsageError("--shard-size", fmt::format("that could make more than {} shards", kMostShards),
                     "give a larger size");
  }
}

}  // namespace

void RequireWritable(const ConvertOptions& options) {
  const Writer& writer = *options.writer;
  if (options.shard_size && writer.sets == Writer::Sets::kNever) {
    throw UsageError("--shard-size", fmt::format("{} has no shards", writer.name), "leave it out");
  }
  const bool is_set = options.shard_size || writer.sets == Writer::Sets::kAlways;
  if (is_set && options.compression != Compression::kNone && !writer.compresses_sets) {
    throw UsageError("--compression", fmt::format("it wraps a single file, and this would be a {} set", writer.name),
                     "leave it out, or use --to modelcontainer");
  }
}

std::vector<std::string> ConvertModel(const Model& model, const ConvertOptions& options, const Destination& destination,
                                      Runtime& runtime, Job& job) {
  const Writer& writer = *options.writer;
  RequireWritable(options);
  RequireUndamaged(model);
  Model held;
  for (const Tensor& tensor : model.tensors) held.tensors.push_back(Cast(tensor, options, runtime));
  RequireExact(held, model.files.front().name, options);
  RequireFewEnoughShards(held, options);
  std::vector<std::string> left_out;
  std::unordered_set<std::string_view> keys;
  for (const MetadataEntry& entry : model.metadata) {
    if (writer.holds(entry) && keys.insert(entry.key).second) {
      held.metadata.push_back(entry);
    } else if (!entry.describes_file) {
      left_out.push_back(entry.key);
    }
  }

  const StagedOutput staged(destination);
  job.total_bytes += held.tensor_bytes();
  writer.write(held, {staged, job, options.shard_size, options.compression});
  staged.Commit();
  return left_out;
}

}  // namespace tensormount
