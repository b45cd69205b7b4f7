#include "process/interrupts.h"

#include <semaphore.h>

#include <atomic>
#include <cstdlib>

#include "base/threads.h"

namespace tensormount {
namespace {

sem_t arrived;
std::atomic<int> caught = 0;
std::atomic<void (*)()> hook = nullptr;

void OnSignal(int signal) {
  caught = signal;
  if (const auto call = hook.load()) call();
  sem_post(&arrived);
}

}  // namespace

std::stop_source& ProcessStop() {
  static std::stop_source source;
  return source;
}

Interrupts::Interrupts(void (*in_handler)()) {
  hook = in_handler;
  sem_init(&arrived, 0, 0);
  relay_ = StartThread([](const std::stop_token&) {
    while (sem_wait(&arrived) != 0) {
    }
    if (caught != 0) ProcessStop().request_stop();
  });
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESETHAND;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &earlier_[i]);
    // Keep ignoring SIGHUP under nohup.
    if (kSignals[i] != SIGHUP || earlier_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

Interrupts::~Interrupts() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_[i], nullptr);
  hook = nullptr;
  sem_post(&arrived);
}

void Interrupts::Reraise() {
  const int signal = caught != 0 ? caught.load() : SIGINT;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  std::_Exit(128 + signal);
}

}  // namespace tensormount
