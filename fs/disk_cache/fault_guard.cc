#include "disk_cache/fault_guard.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>

namespace tensormount {
namespace {

thread_local sigjmp_buf* guard_jump_target = nullptr;
std::array<struct sigaction, NSIG> earlier_actions;
std::atomic<int> status_on_fault = 0;

void OnFault(int signal, siginfo_t* /*cause*/, void* context) {
  if (status_on_fault != 0) _exit(status_on_fault);
  // Restore the signal mask here. SurvivesFaults then need not save the mask in sigsetjmp, which would cost a system
  // call each time.
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
  if (guard_jump_target != nullptr) siglongjmp(*guard_jump_target, 1);
  // The fault happened outside SurvivesFaults, so pass it to the previous handler.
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
  sigjmp_buf* const outer = guard_jump_target;
  if (sigsetjmp(here, 0) != 0) {
    guard_jump_target = outer;
    return false;
  }
  guard_jump_target = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  work(argument);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  guard_jump_target = outer;
  return true;
}

void ExitOnFaults(int status) {
  status_on_fault = status;
  InstallHandlers();
}

}  // namespace tensormount
