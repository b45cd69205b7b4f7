#pragma once

// Unmounts a tensormount mount.

#include "base/file.h"

namespace tensormount {

// Unmounts, and waits until the daemon has saved its cache and exited. If the mount is busy, the error names the
// processes that use it. With `lazy`, the mount is detached at once, and the daemon serves those processes until they
// close their files.
//
// The daemon's process id, which is needed to wait for it, comes from the mount's .status.json. Pass false for
// `may_ask_daemon` if the daemon hangs or the mount has no such file.
void Unmount(const Path& mount_point, bool lazy, bool may_ask_daemon = true);

}  // namespace tensormount
