#pragma once

// Starts another program without forking, which is safe in a process that has threads.

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tensormount {

struct SpawnOptions {
  std::string program;             // If it is not the first argument. A name with no slash is looked for in $PATH.
  std::map<int, int> descriptors;  // The child's descriptor, and the parent's that it becomes a copy of.
  bool discards_stderr = false;
  std::optional<sigset_t> blocked_signals;  // Otherwise the child blocks those that this thread does.
  bool starts_process_group = false;
};

// Returns the child's process id, which the caller must wait for. Throws if the program cannot be run.
pid_t Spawn(std::vector<std::string> arguments, const SpawnOptions& options = {});

}  // namespace tensormount
