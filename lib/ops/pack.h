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
  std::vector<std::string> bases;  // The paths or URLs of the delta base models, as the user typed them.
  // The amount of error-correction data, as a percentage of the pack's data. If this is unset, a pack that is rewritten
  // in place keeps its current amount, and a new pack gets none.
  std::optional<uint32_t> parity;
  bool smallest = false;
};

// Packs the files at `source`. The new pack is read back from the disk and verified before it appears at `destination`.
PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job);

// Like PackSource, but the input is tensors that are in memory. The pack holds them as one file, model.safetensors. If
// `metadata` is nullopt, that file's header has no metadata table.
PackReport PackTensors(std::span<const Tensor> tensors, const std::optional<std::vector<MetadataEntry>>& metadata,
                       const OpenOptions& open, const PackOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job);

}  // namespace tensormount
