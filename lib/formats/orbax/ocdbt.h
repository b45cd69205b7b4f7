#pragma once

// Reads OCDBT, TensorStore's B+tree key-value store.

#include "formats/orbax/store.h"

namespace tensormount::orbax {

inline constexpr const char* kOcdbtManifest = "manifest.ocdbt";

// Opens the latest version of the database. This reads and checks every node of the tree, but none of the values that
// are stored outside the nodes.
Store ReadOcdbt(Files& files, const Runtime& runtime);

}  // namespace tensormount::orbax
