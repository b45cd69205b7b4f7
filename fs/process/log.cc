#include "process/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include <atomic>

#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "base/wording.h"
#include "process/command_line_wording.h"

namespace tensormount {
namespace {

struct Log {
  Log() { Use(std::make_shared<spdlog::sinks::stderr_sink_mt>()); }

  void Use(const spdlog::sink_ptr& sink) const {
    sink->set_pattern(is_json ? "%v" : "%n: %v");
    sinks->set_sinks({sink});
  }

  void Write(spdlog::level::level_enum level, std::string_view message, std::string_view kind = "") {
    const std::string_view name = level == spdlog::level::info   ? "note"
                                  : level == spdlog::level::warn ? "warning"
                                                                 : "error";
    if (!is_json) return logger.log(level, "{}{}", name == "warning" ? "warning: " : "", Printable(message));
    Json line = {{"level", name}, {"message", Printable(message)}};
    if (!kind.empty()) line["kind"] = kind;
    logger.log(level, "{}", OneLine(line));
  }

  const bool wants_progress = FromEnvironment({"TENSORMOUNT_LOG"}) == "json+progress";
  std::atomic<bool> is_json = wants_progress || FromEnvironment({"TENSORMOUNT_LOG"}) == "json";
  std::shared_ptr<spdlog::sinks::dist_sink_mt> sinks = std::make_shared<spdlog::sinks::dist_sink_mt>();
  spdlog::logger logger{"tensormount", sinks};
};

Log& TheLog() {
  static Log log;
  return log;
}

// Messages in a JSON log do not name command-line flags. A wrapper such as the Python package shows these messages to
// its users, and those users never type flags.
Wording LogWording() { return TheLog().is_json ? PlainWording : CommandLineWording; }

}  // namespace

void LogNote(std::string_view message) { TheLog().Write(spdlog::level::info, message); }
void LogWarning(std::string_view message) { TheLog().Write(spdlog::level::warn, message); }
void LogError(std::string_view message) { TheLog().Write(spdlog::level::err, message); }

void LogFailure(const std::exception& failure) {
  const auto* ours = dynamic_cast<const Error*>(&failure);
  TheLog().Write(spdlog::level::err, Explain(failure), ours != nullptr ? NameOf(PublicKindOf(ours->kind())) : "other");
}

bool LogsProgress() { return TheLog().is_json && TheLog().wants_progress; }

void LogProgress(std::string_view step, uint64_t done, uint64_t total) {
  TheLog().logger.info("{}", OneLine({{"level", "progress"}, {"message", step}, {"done", done}, {"total", total}}));
}

void LogToSyslog() {
  TheLog().is_json = false;
  TheLog().Use(std::make_shared<spdlog::sinks::syslog_sink_mt>("tensormount", LOG_PID, LOG_DAEMON, false));
}

std::string Explain(const std::exception& failure) { return Explain(failure, LogWording()); }

RuntimeOptions LoggingRuntime() {
  const auto log = [](Severity severity, std::string_view line) {
    if (severity == Severity::kNote) {
      LogNote(line);
    } else {
      LogWarning(line);
    }
  };
  return {.log = log, .wording = LogWording()};
}

}  // namespace tensormount
