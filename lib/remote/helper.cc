#include "remote/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace tensormount::remote {
namespace {

constexpr const char* kShell = "/bin/sh";

// It stays in our process group, since it may ask for a code at the terminal.
pid_t Spawn(const std::string& command, const Path& folder, const File& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t none{};
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  std::array<std::string, 5> words = {"sh", "-c", "cd \"$1\" 2>/dev/null; " + command, "sh", folder};
  const std::array<char*, 6> argv = {words[0].data(), words[1].data(), words[2].data(),
                                     words[3].data(), words[4].data(), nullptr};
  pid_t child = 0;
  const int code = posix_spawn(&child, kShell, &files, &attributes, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) throw SystemError(kShell, "run it", code);
  return child;
}

// None if it was stopped, or has no end.
std::optional<std::string> ReadToEnd(const File& input, const Waiting& wait) {
  constexpr int kStepMilliseconds = 100;
  constexpr int kQuietSteps = 30;
  std::string text;
  for (int steps = 0; !wait.stop.stop_requested() && text.size() < kMiB;) {
    pollfd wanted = {input.descriptor(), POLLIN, 0};
    if (poll(&wanted, 1, kStepMilliseconds) <= 0) {
      if (++steps == kQuietSteps) wait.when_delayed();
      continue;
    }
    std::array<char, 4 * kKiB> piece{};
    const ssize_t size = TEMP_FAILURE_RETRY(read(input.descriptor(), piece.data(), piece.size()));
    if (size <= 0) return text;
    text.append(piece.data(), size);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> OutputOf(const std::string& command, const Path& folder, const Waiting& wait) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemError(kShell, "run it");
  const File input(ends[0], kShell);
  const pid_t child = Spawn(command, folder, File(ends[1], kShell));
  const std::optional<std::string> output = ReadToEnd(input, wait);
  if (!output) kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (wait.stop.stop_requested()) throw Cancelled();
  return status == 0 ? output : std::nullopt;
}

}  // namespace tensormount::remote
