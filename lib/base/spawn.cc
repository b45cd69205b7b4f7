#include "base/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace tensormount {

pid_t Spawn(std::vector<std::string> arguments, const SpawnOptions& options) {
  const std::string program = options.program.empty() ? arguments.front() : options.program;
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto& [in_child, in_parent] : options.descriptors)
    posix_spawn_file_actions_adddup2(&files, in_parent, in_child);
  if (options.discards_stderr) posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  int flags = options.starts_process_group ? POSIX_SPAWN_SETPGROUP : 0;
  if (options.blocked_signals) {
    posix_spawnattr_setsigmask(&attributes, &*options.blocked_signals);
    flags |= POSIX_SPAWN_SETSIGMASK;
  }
  posix_spawnattr_setflags(&attributes, static_cast<int16_t>(flags));

  pid_t child = 0;
  const int failure = posix_spawnp(&child, program.c_str(), &files, &attributes, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw SystemError(program, "run it", failure);
  return child;
}

}  // namespace tensormount
