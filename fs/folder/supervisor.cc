#include "folder/supervisor.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "daemon/background.h"
#include "daemon/unmount.h"
#include "process/child.h"
#include "process/log.h"
#include "store/background.h"

namespace tensormount::folder {
namespace {

void TakeIdlePriority() {
  const sched_param none{};
  sched_setscheduler(0, SCHED_IDLE, &none);
  constexpr int kOfProcess = 1, kIdleClass = 3 << 13;  // As in ioprio_set(2).
  syscall(SYS_ioprio_set, kOfProcess, 0, kIdleClass);
}

class Supervisor {
 public:
  Supervisor(const store::ShrunkFolder& folder, const FolderProcesses& processes, bool is_in_foreground)
      : folder_(folder), processes_(processes), is_in_foreground_(is_in_foreground), lock_(folder.Lock()) {
    sigemptyset(&signals_);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals_, signal);
    sigprocmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Starts the daemon, and returns whether it mounted the folder. If it did not, the daemon has logged the reason.
  bool StartDaemon() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemError("mount", "start the daemon");
    const File from_daemon(ends[0], "the daemon's pipe");
    {
      const File to_supervisor(ends[1], "the daemon's pipe");
      daemon_ = StartChild([&] {
        processes_.serve([&] {
          if (!is_in_foreground_) Background::LeaveTerminal();
          std::ignore = write(to_supervisor.descriptor(), "", 1);
        });
        return 0;
      });
    }
    char ready = 0;
    if (TEMP_FAILURE_RETRY(read(from_daemon.descriptor(), &ready, 1)) == 1) return true;
    AwaitSuccess(std::exchange(daemon_, 0));
    return false;
  }

  int Run() {
    const bool wants_packer = store::AllowsBackgroundShrinking(folder_.folder());
    if (wants_packer) StartPacker();
    std::optional<int> status;
    while (!status) {
      const timespec pause{.tv_sec = 30};
      const int signal = sigtimedwait(&signals_, nullptr, &pause);
      if (signal > 0 && signal != SIGCHLD) {
        is_stopping_ = true;
        kill(daemon_, SIGTERM);
      }
      if (signal < 0 && wants_packer && packer_ == 0) StartPacker();
      if (packer_ != 0 && waitpid(packer_, nullptr, WNOHANG) != 0) packer_ = 0;
      if (int ended = 0; waitpid(daemon_, &ended, WNOHANG) != 0) status = HandleDaemonExit(ended);
    }
    if (packer_ != 0) {
      // Use SIGKILL, because at idle priority the background shrinking process might never get the CPU time to handle
      // any other signal. Killing that process is safe at any moment.
      kill(packer_, SIGKILL);
      AwaitSuccess(packer_);
    }
    return *status;
  }

 private:
  void StartPacker() {
    packer_ = StartChild([&] {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      lock_.reset();
      TakeIdlePriority();
      processes_.shrink_in_background();
      return 0;
    });
  }

  // Handles the daemon's exit, with wait status `ended`. Returns the status that the supervisor should exit with, or
  // nullopt if a new daemon has mounted the folder again.
  std::optional<int> HandleDaemonExit(int ended) {
    if (ended == 0 || !folder_.mount_point()) return 0;
    LogWarning("the daemon of " + folder_.mount_point().value_or("").native() + " has died");
    for (int attempt = 1; attempt <= 5; ++attempt) {
      if (const std::optional<Path> point = folder_.mount_point()) Unmount(*point, true);
      if (is_stopping_) break;
      if (StartDaemon()) return std::nullopt;
      sleep(attempt);
    }
    return 3;
  }

  const store::ShrunkFolder& folder_;
  const FolderProcesses& processes_;
  const bool is_in_foreground_;
  std::optional<File> lock_;  // The daemon inherits this lock, so it stays held if the supervisor is killed.
  sigset_t signals_{};
  pid_t daemon_ = 0;
  pid_t packer_ = 0;
  bool is_stopping_ = false;
};

}  // namespace

int Supervise(const store::ShrunkFolder& folder, const FolderProcesses& processes, bool is_in_foreground) {
  std::optional<Background> background;
  if (!is_in_foreground) background.emplace();
  Supervisor supervisor(folder, processes, is_in_foreground);
  if (!supervisor.StartDaemon()) return 3;
  if (background) {
    Background::OutliveParent();
    std::signal(SIGPIPE, SIG_IGN);
    background->Detach();
  }
  return supervisor.Run();
}

}  // namespace tensormount::folder
