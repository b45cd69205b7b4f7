#pragma once

// Starts another program with posix_spawn. Unlike fork, that is safe in a process that has threads.

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tensormount {

struct SpawnOptions {
  std::string program;  // Defaults to the first argument. A name with no slash is looked for in $PATH.
  // For each {child, parent} pair, the child process gets descriptor `parent` under the number `child`.
  std::map<int, int> descriptors;
  bool discards_stderr = false;
  std::optional<sigset_t> blocked_signals;  // By default the child inherits this thread's signal mask.
  bool starts_process_group = false;
};

// Returns the child's process id, which the caller must wait for. Throws if the program cannot be run.
pid_t Spawn(std::vector<std::string> arguments, const SpawnOptions& options = {});

}  // namespace tensormount
