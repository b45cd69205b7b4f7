#pragma once

#include <functional>

#include "options/mount_options.h"
#include "store/shrunk_folder.h"

namespace tensormount::folder {

// Mounts a shrunk folder in its own place, writable, and serves it until it is unmounted or signalled. It needs the
// folder's lock. The runtime must stop with ProcessStop.
void ServeFolder(const store::ShrunkFolder& folder, MountOptions options, Runtime& runtime,
                 const std::function<void()>& on_ready);

}  // namespace tensormount::folder
