#include "ops/convert.h"

#include <fmt/core.h>

#include <unordered_set>

#include "base/text.h"

namespace tensormount {
namespace {

void RequireExact(const Model& model, const Writer& writer) {
  const std::string& source = model.files.front().name;
  if (const auto lost = std::ranges::find_if(model.skipped, &Skipped::is_damage); lost != model.skipped.end()) {
    throw CheckError(source, fmt::format("{} is lost ({})", Quoted(lost->name), lost->reason),
                     "convert an intact copy");
  }
  if (model.tensors.empty()) throw Error(source, "it has no tensors", "there is nothing to convert");
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : model.tensors) {
    const std::string objection =
        names.insert(tensor.name).second ? writer.objection(tensor) : "the name is used twice";
    if (objection.empty()) continue;
    throw Error(source, fmt::format("{} cannot hold tensor {}: {}", writer.name, Quoted(tensor.name), objection),
                "choose another format");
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
                                      Job& job) {
  const Writer& writer = *options.writer;
  RequireWritable(options);
  RequireExact(model, writer);

  Model held{.tensors = model.tensors};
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
