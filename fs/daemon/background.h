#pragma once

// Turns the process into a daemon once its mount is ready.

#include <optional>

#include "base/file.h"

namespace tensormount {

// Forks on construction, so create it before starting threads or opening LMDB, which do not survive a fork. The parent
// waits in the foreground. It exits with 0 when the child calls Detach, or with the child's status if the child fails
// before that.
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
