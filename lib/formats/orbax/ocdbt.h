#pragma once

#include "formats/orbax/store.h"

namespace tensormount::orbax {

inline constexpr const char* kOcdbtManifest = "manifest.ocdbt";

// The latest version of an OCDBT database, which is TensorStore's B+tree of keys. It reads and checks every node of the
// tree, and none of the values that lie outside them.
Store ReadOcdbt(Files& files, const Runtime& runtime);

}  // namespace tensormount::orbax
