#pragma once

#include "base/file.h"

namespace tensormount {

// Returns once the daemon has saved its cache and gone. If the mount is busy, the error names who holds it; with
// `lazy` it is detached at once, and the daemon serves any holders until they let go.
// It asks the daemon for its process id, to wait for that. One that hangs, or has no .status.json, may not be asked.
void Unmount(const Path& mount_point, bool lazy, bool may_ask_daemon = true);

}  // namespace tensormount
