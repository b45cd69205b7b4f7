#pragma once

#include <string>
#include <vector>

#include "formats/writer.h"
#include "source/runtime.h"

namespace tensormount {

struct ConvertOptions {
  const Writer* writer = nullptr;
  std::optional<uint64_t> shard_size;
  Compression compression = Compression::kNone;
  const DType* dtype = nullptr;  // What float and quantised tensors become, and others if the format lacks their type.
};

// Throws UsageError if the format cannot be written so.
void RequireWritable(const ConvertOptions& options);

// Writes `model` to `destination`, all or nothing. Refuses at once, naming the tensor, what the format cannot hold
// exactly. Returns the keys of the metadata that it could not carry over.
std::vector<std::string> ConvertModel(const Model& model, const ConvertOptions& options, const Destination& destination,
                                      Runtime& runtime, Job& job);

}  // namespace tensormount
