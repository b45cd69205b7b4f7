#pragma once

// Writes a .tmpack from files or from tensors in memory.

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
  std::optional<uint32_t> parity;  // As a percentage. A pack that is repacked in place keeps its parity by default.
  bool smallest = false;
};

// Packs `source`, and reads the result back from the disk before it appears at `destination`.
PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job);

// The same for tensors in memory. The pack holds them as model.safetensors, whose header has a metadata table unless
// `metadata` is nullopt.
PackReport PackTensors(std::span<const Tensor> tensors, const std::optional<std::vector<MetadataEntry>>& metadata,
                       const OpenOptions& open, const PackOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job);

}  // namespace tensormount
