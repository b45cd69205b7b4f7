#pragma once

// Writes a model in another format or element type.

#include <string>
#include <vector>

#include "formats/writer.h"
#include "open/opened.h"
#include "source/runtime.h"

namespace tensormount {

struct ConvertOptions {
  const Writer* writer = nullptr;
  std::optional<uint64_t> shard_size;
  Compression compression = Compression::kNone;
  // The type that float and quantised tensors are cast to. Other tensors are cast only if the format lacks their type.
  const DType* dtype = nullptr;
  // If true, converts even if some weights could not be read, and writes values that overflow `dtype` as infinities.
  bool keep_going = false;
};

// The writer that the extension of `destination` implies, or null.
const Writer* WriterFor(const Path& destination);

// Throws kUsage if the format does not support the requested sharding or compression.
void RequireWritable(const ConvertOptions& options);

struct Converted {
  size_t tensors = 0;
  // The weights that could not be read. Always empty unless `keep_going` is set.
  std::vector<std::string> tensors_left_out;
  // The tensors in which finite values became infinite. Always empty unless `keep_going` is set.
  std::vector<std::string> overflowed;
  std::vector<std::string> metadata_left_out;  // The keys that the format could not carry over.
};

// Writes the model to `destination`, all or nothing. If the format cannot hold a tensor exactly, throws an error that
// names the tensor before anything is written.
Converted ConvertModel(const Opened& opened, const ConvertOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job);

}  // namespace tensormount
