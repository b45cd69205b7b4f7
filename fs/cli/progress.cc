#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>

#include "base/text.h"
#include "base/threads.h"
#include "process/log.h"

namespace tensormount {
namespace {

std::string ProgressLine(const std::string& verb, uint64_t done, uint64_t total, double seconds) {
  const std::string speed = HumanSize(static_cast<uint64_t>(static_cast<double>(done) / seconds)) + "/s";
  if (total == 0) return fmt::format("{}: {}, {}", verb, HumanSize(done), speed);
  done = std::min(done, total);
  return fmt::format("{}: {:.0f}% of {}, {}", verb, 100 * static_cast<double>(done) / static_cast<double>(total),
                     HumanSize(total), speed);
}

}  // namespace

Progress::Progress(std::string verb, const std::atomic<uint64_t>& done, const std::atomic<uint64_t>* total,
                   unsigned passes) {
  if (!LogsProgress() && isatty(STDERR_FILENO) == 0) return;
  painter_ = TryToStartThread([verb = std::move(verb), &done, total, passes](const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    const auto wait = [&] {
      return !sleeper.wait_for(lock, stop, std::chrono::milliseconds(250), [&] { return stop.stop_requested(); });
    };
    const auto total_now = [&] { return total != nullptr ? total->load() : 0; };
    if (LogsProgress()) {
      while (wait()) LogProgress(verb, done / passes, total_now());
      return LogProgress(verb, done / passes, total_now());
    }
    bool painted = false;
    while (wait()) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      std::fputs((ProgressLine(verb, done / passes, total_now(), elapsed.count()) + "\x1b[K\r").c_str(), stderr);
      painted = true;
    }
    if (painted) std::fputs("\x1b[K", stderr);
  });
}

}  // namespace tensormount
