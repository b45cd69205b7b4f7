#pragma once

#include <string>
#include <vector>

#include "open/open.h"
#include "ops/pack_report.h"
#include "pack/write/writer.h"

namespace tensormount {

struct PackOptions {
  std::optional<uint64_t> shard_size;
  std::vector<std::string> excluded;
  std::vector<std::string> bases;  // SOURCEs, as the user typed them.
  std::optional<uint32_t> parity;  // As a percentage. A pack that takes its source's place keeps that one's.
  bool smallest = false;
};

// Packs `source`, and reads the result back from the disk before it appears at `destination`.
PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job);

// The same for tensors that are in no file. The pack holds them as model.safetensors, which has a table of metadata
// unless `metadata` is none.
PackReport PackTensors(std::span<const Tensor> tensors, const std::optional<std::vector<MetadataEntry>>& metadata,
                       const OpenOptions& open, const PackOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job);

}  // namespace tensormount
