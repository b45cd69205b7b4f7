#pragma once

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
  const DType* dtype = nullptr;  // What float and quantised tensors become, and others if the format lacks their type.
  bool keep_going =
      false;  // Writes the rest although weights have been skipped, and values that overflow `dtype` as infinities.
};

// The format that its extension implies, or null.
const Writer* WriterFor(const Path& destination);

// Throws kUsage if the format cannot be written so.
void RequireWritable(const ConvertOptions& options);

struct Converted {
  size_t tensors = 0;
  std::vector<std::string> tensors_left_out;   // Only if told to keep going.
  std::vector<std::string> overflowed;         // The same: the tensors in which finite values became infinite.
  std::vector<std::string> metadata_left_out;  // The keys that the format could not carry over.
};

// Writes the model to `destination`, all or nothing. Refuses at once, naming the tensor, what the format cannot hold
// exactly.
Converted ConvertModel(const Opened& opened, const ConvertOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job);

}  // namespace tensormount
