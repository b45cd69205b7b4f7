#pragma once

#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

// The SHA-256 of each of the tensors at `selection`.
std::vector<Digest> HashTensors(const Model& model, std::span<const uint32_t> selection, Job& job);

// Sets each one's `sha256` from its bytes, whatever was recorded.
void HashFiles(const Folder& folder, std::span<FolderEntry> files, Job& job);

}  // namespace tensormount
