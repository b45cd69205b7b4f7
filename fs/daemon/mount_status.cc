#include "daemon/mount_status.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/mount_table.h"

namespace tensormount {

// Uses statvfs, because the kernel never caches its result and so always has to ask the daemon.
bool IsDaemonDead(const Path& path) {
  struct statvfs unused {};
  return statvfs(path.c_str(), &unused) != 0 && IsDaemonGone(errno);
}

Path ResolveMountPoint(const Path& path) {
  std::error_code failure;
  Path absolute = std::filesystem::absolute(path);
  while (!absolute.has_filename() && absolute.has_relative_path()) absolute = absolute.parent_path();
  // Do not resolve symlinks, which would send a request to a daemon that may hang.
  if (IsOurMount(absolute)) return absolute;
  const Path resolved = std::filesystem::weakly_canonical(absolute, failure);
  return failure ? std::filesystem::weakly_canonical(absolute.parent_path()) / absolute.filename() : resolved;
}

std::optional<std::string> SourceOfOurMount(const Path& path) {
  std::optional<std::string> source;
  for (const MountedFilesystem& mount : MountTable()) {
    if (mount.point == path) source = mount.is_ours ? std::optional(mount.source) : std::nullopt;
  }
  return source;
}

bool IsServed(const Path& path) { return IsOurMount(path) && !IsDaemonDead(path); }

// Asks from a child process, which can be abandoned if the daemon hangs.
DaemonState AskDaemonState(const Path& path) {
  constexpr int kTimeoutMilliseconds = 5000;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemError(path.native(), "examine it");
  const File answers(ends[0], "a pipe");
  const pid_t child = fork();
  if (child == 0) {
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(standard);
    const DaemonState state = IsDaemonDead(path) ? DaemonState::kDead : DaemonState::kServing;
    _exit(write(ends[1], &state, sizeof state) < 0 ? 1 : 0);
  }
  close(ends[1]);
  if (child < 0) throw SystemError(path.native(), "examine it");
  DaemonState state = DaemonState::kHung;
  pollfd answered{answers.descriptor(), POLLIN, 0};
  const bool has_answer =
      TEMP_FAILURE_RETRY(poll(&answered, 1, kTimeoutMilliseconds)) > 0 && read(ends[0], &state, sizeof state) > 0;
  if (!has_answer) kill(child, SIGKILL);
  waitpid(child, nullptr, has_answer ? 0 : WNOHANG);
  return state;
}

}  // namespace tensormount
