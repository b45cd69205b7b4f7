#pragma once

#include <optional>

#include "base/file.h"

namespace tensormount {

// Goes to the background only once the mount works. The process forks at once, because threads and LMDB do not survive
// a fork; the parent waits, and exits with 0 at Detach or else as the child does.
class Background {
 public:
  // Returns only in the child. Until Detach that keeps the terminal, so its errors and Ctrl-C work as usual.
  Background();

  // Until this, killing the parent ends the child too. It must be called on the thread that forked.
  static void OutliveParent();

  // Gives up the standard streams and the working folder, and moves the log to syslog.
  static void LeaveTerminal();

  // Does that, and lets the parent go. False if the parent is no longer waiting.
  bool Detach();

 private:
  std::optional<File> to_parent_;
};

}  // namespace tensormount
