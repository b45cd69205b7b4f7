#include "remote/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/spawn.h"

namespace tensormount::remote {
namespace {

constexpr const char* kShell = "/bin/sh";

// The command stays in our process group, since it may ask for a one-time code at the terminal.
pid_t SpawnShell(const std::string& command, const Path& folder, const File& output) {
  return Spawn(
      {"sh", "-c", "cd \"$1\" 2>/dev/null; " + command, "sh", folder},
      {.program = kShell, .descriptors = {{STDOUT_FILENO, output.descriptor()}}, .blocked_signals = sigset_t()});
}

// Reads the command's output to its end. Returns nullopt if the wait is cancelled, or if the output reaches 1 MiB.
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
  const pid_t child = SpawnShell(command, folder, File(ends[1], kShell));
  const std::optional<std::string> output = ReadToEnd(input, wait);
  if (!output) kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (wait.stop.stop_requested()) throw Cancelled();
  return status == 0 ? output : std::nullopt;
}

}  // namespace tensormount::remote
