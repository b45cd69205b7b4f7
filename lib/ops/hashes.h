#pragma once

// Computes the SHA-256 of many tensors or files in parallel.

#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

// Returns the SHA-256 of each tensor whose index is in `selection`.
std::vector<Digest> HashTensors(const Model& model, std::span<const uint32_t> selection, Job& job);

// Sets the `sha256` of each of `files` by reading it, replacing any recorded value.
void HashFiles(const Folder& folder, std::span<FolderEntry> files, Job& job);

}  // namespace tensormount
