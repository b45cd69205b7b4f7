#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include "base/text.h"

namespace tensormount {
namespace {

struct Log {
  Log() { Use(std::make_shared<spdlog::sinks::stderr_sink_mt>()); }

  void Use(const spdlog::sink_ptr& sink) const {
    sink->set_pattern("%n: %v");
    sinks->set_sinks({sink});
  }

  std::shared_ptr<spdlog::sinks::dist_sink_mt> sinks = std::make_shared<spdlog::sinks::dist_sink_mt>();
  spdlog::logger logger{"tensormount", sinks};
};

Log& TheLog() {
  static Log log;
  return log;
}

}  // namespace

void LogNote(std::string_view message) { TheLog().logger.info("{}", Printable(message)); }
void LogWarning(std::string_view message) { TheLog().logger.warn("warning: {}", Printable(message)); }
void LogError(std::string_view message) { TheLog().logger.error("{}", Printable(message)); }

void LogToSyslog() {
  TheLog().Use(std::make_shared<spdlog::sinks::syslog_sink_mt>("tensormount", LOG_PID, LOG_DAEMON, false));
}

}  // namespace tensormount
