#include "disk_cache/fault_guard.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>

namespace tensormount {
namespace {

thread_local sigjmp_buf* escape = nullptr;
std::array<struct sigaction, NSIG> earlier_actions;
std::atomic<int> status_on_fault = 0;

void OnFault(int signal, siginfo_t* /*cause*/, void* context) {
  if (status_on_fault != 0) _exit(status_on_fault);
  // Restored here, so that entering the guard has no mask to save and needs no system call.
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
  if (escape != nullptr) siglongjmp(*escape, 1);
  // A fault of our own: let it do what it would have done.
  sigaction(signal, &earlier_actions[signal], nullptr);
  raise(signal);
}

void InstallHandlers() {
  [[maybe_unused]] static const bool kInstalled = [] {
    struct sigaction action {};
    action.sa_sigaction = OnFault;
    action.sa_flags = SA_SIGINFO;
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) sigaction(signal, &action, &earlier_actions[signal]);
    return true;
  }();
}

}  // namespace

bool SurvivesFaults(void (*work)(const void*), const void* argument) {
  InstallHandlers();
  sigjmp_buf here;
  sigjmp_buf* const outer = escape;
  if (sigsetjmp(here, 0) != 0) {
    escape = outer;
    return false;
  }
  escape = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  work(argument);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  escape = outer;
  return true;
}

void ExitOnFaults(int status) {
  status_on_fault = status;
  InstallHandlers();
}

}  // namespace tensormount
