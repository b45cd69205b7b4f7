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
  std::string program;             // Defaults to the first argument. A name with no slash is looked for in $PATH.
  std::map<int, int> descriptors;  // Maps a descriptor in the child to the parent's descriptor that it copies.
  bool discards_stderr = false;
  std::optional<sigset_t> blocked_signals;  // By default the child inherits this thread's signal mask.
  bool starts_process_group = false;
};

// Returns the child's process id, which the caller must wait for. Throws if the program cannot be run.
pid_t Spawn(std::vector<std::string> arguments, const SpawnOptions& options = {});

}  // namespace tensormount
