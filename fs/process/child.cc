#include "process/child.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "process/log.h"

namespace tensormount {

pid_t StartChild(const std::function<int()>& work) {
  const pid_t child = fork();
  if (child < 0) throw SystemError("tensormount", "start a process");
  if (child > 0) return child;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    _exit(work());
  } catch (const Cancelled&) {
    _exit(0);
  } catch (const std::exception& failure) {
    LogFailure(failure);
    _exit(3);
  }
}

bool AwaitSuccess(pid_t child) {
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

}  // namespace tensormount
