#include "process/log.h"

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

std::string_view CommandLineWording(Term term) {
  // clang-format off
  switch (term) {
    case Term::kShardsOption: return "-o shards=DIR";
    case Term::kBasesOption: return "-o bases=";
    case Term::kModelOption: return "-o model=NAME";
    case Term::kCollectionOption: return "-o collection";
    case Term::kForceOption: return "--force";
    case Term::kKeepGoingOption: return "--keep-going";
    case Term::kExcludeOption: return "--exclude";
    case Term::kShardSizeOption: return "--shard-size";
    case Term::kCompressionOption: return "--compression";
    case Term::kFloat32Option: return "--dtype f32";
    case Term::kStoreOption: return "--store";
    case Term::kSalvageCommand: return "`tensormount extract PACK files DEST --keep-going`";
    case Term::kRepackCommand: return "`tensormount pack OLD NEW`";
    case Term::kRepairCommand: return "`tensormount repair`";
    case Term::kStoreMountCommand: return "`tensormount store mount`";
    case Term::kStoreCheckCommand: return "`tensormount store check`";
    case Term::kStorePruneCommand: return "`tensormount store prune`";
    case Term::kHelpCommand: return "`tensormount --help`";
  }
  // clang-format on
  return "";
}

}  // namespace

void LogNote(std::string_view message) { TheLog().logger.info("{}", Printable(message)); }
void LogWarning(std::string_view message) { TheLog().logger.warn("warning: {}", Printable(message)); }
void LogError(std::string_view message) { TheLog().logger.error("{}", Printable(message)); }

void LogToSyslog() {
  TheLog().Use(std::make_shared<spdlog::sinks::syslog_sink_mt>("tensormount", LOG_PID, LOG_DAEMON, false));
}

std::string Explain(const std::exception& failure) { return Explain(failure, CommandLineWording); }

RuntimeOptions LoggingRuntime() {
  const auto log = [](Severity severity, std::string_view line) {
    (severity == Severity::kNote ? LogNote : LogWarning)(line);
  };
  return {.log = log, .wording = CommandLineWording};
}

}  // namespace tensormount
