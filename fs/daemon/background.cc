#include "daemon/background.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include "base/error.h"
#include "process/log.h"

namespace tensormount {
namespace {

[[noreturn]] void AwaitChild(pid_t child, int pipe) {
  char ready = 0;
  if (TEMP_FAILURE_RETRY(read(pipe, &ready, 1)) == 1) _exit(0);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status) && WEXITSTATUS(status) != 0) {
    _exit(WEXITSTATUS(status));
  }
  throw Error(kTemporary, "mount",
              "the daemon ended before the mount was ready (signal " + std::to_string(WTERMSIG(status)) + ")",
              "run it with -f to see why");
}

}  // namespace

Background::Background() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemError("mount", "start the daemon");
  const File from_child(ends[0], "the daemon's pipe");
  to_parent_.emplace(ends[1], "the daemon's pipe");
  const pid_t child = fork();
  if (child < 0) throw SystemError("mount", "start the daemon");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return;
  }
  to_parent_.reset();
  AwaitChild(child, from_child.descriptor());
}

void Background::OutliveParent() { prctl(PR_SET_PDEATHSIG, 0); }

void Background::LeaveTerminal() {
  setsid();
  LogToSyslog();
  // Let go of the standard streams. A program that captures this command's output would otherwise wait until the daemon
  // exits.
  const File null("/dev/null", O_RDWR);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.descriptor(), standard);
  if (chdir("/") != 0) throw SystemError("/", "enter it");
}

bool Background::Detach() {
  LeaveTerminal();
  const bool heard = write(to_parent_->descriptor(), "", 1) == 1;
  to_parent_.reset();
  return heard;
}

}  // namespace tensormount
