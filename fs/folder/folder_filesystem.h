#pragma once

// The writable FUSE filesystem that serves a folder after `shrink` has compressed it.

#include <functional>

#include "options/mount_options.h"
#include "store/shrunk_folder.h"

namespace tensormount::folder {

// Mounts a shrunk folder at its original path, and serves it until it is unmounted or the process is signalled. The
// caller must hold the folder's lock. `runtime` must use ProcessStop's stop token.
void ServeFolder(const store::ShrunkFolder& folder, MountOptions options, Runtime& runtime,
                 const std::function<void()>& on_ready);

}  // namespace tensormount::folder
