#pragma once

// Turns the process into a daemon once its mount is ready.

#include <optional>

#include "base/file.h"

namespace tensormount {

// The constructor forks. Threads and LMDB handles do not survive a fork, so create this object before either. The
// parent waits in the foreground, and exits with 0 when the child calls Detach. If the child fails first, the parent
// exits with the child's status.
class Background {
 public:
  // Returns only in the child. The child keeps the terminal until Detach, so error messages and Ctrl-C work as usual.
  Background();

  // Lets the child outlive its parent. Until this is called, killing the parent ends the child too. Call it on the
  // thread that forked.
  static void OutliveParent();

  // Starts a new session, redirects the standard streams to /dev/null, changes directory to /, and logs to syslog.
  static void LeaveTerminal();

  // Calls LeaveTerminal, and tells the parent to exit. Returns false if the parent is no longer waiting.
  bool Detach();

 private:
  std::optional<File> to_parent_;
};

}  // namespace tensormount
