#pragma once

// Finds out whether a path is a tensormount mount, and whether its daemon is working.

#include <optional>

#include "base/file.h"

namespace tensormount {

// Returns the path as the mount table lists it: absolute, with symlinks resolved. Works even if the daemon has died.
Path ResolveMountPoint(const Path& path);

// Returns the source name of the topmost mount at `path`, or nullopt if that is not a tensormount mount. `path` must be
// absolute, with symlinks resolved.
std::optional<std::string> SourceOfOurMount(const Path& path);
inline bool IsOurMount(const Path& path) { return SourceOfOurMount(path).has_value(); }

// Whether the daemon of the mount at `path` has died. This blocks if the daemon hangs.
bool IsDaemonDead(const Path& path);
// Whether `path` is a tensormount mount whose daemon is alive.
bool IsServed(const Path& path);

// The state of a tensormount mount's daemon. AskDaemonState reports kHung after five seconds without an answer.
enum class DaemonState { kServing, kDead, kHung };
DaemonState AskDaemonState(const Path& path);

}  // namespace tensormount
