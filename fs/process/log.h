#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "source/runtime.h"

namespace tensormount {

// One line per call, on standard error until LogToSyslog. With TENSORMOUNT_LOG=json it is an object. Any thread may
// log.
void LogNote(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);
// The error that ends the command.
void LogFailure(const std::exception& failure);

// With TENSORMOUNT_LOG=json+progress, the log also says how far long work has come. `total` is 0 if it is not known.
bool LogsProgress();
void LogProgress(std::string_view step, uint64_t done, uint64_t total);

void LogToSyslog();

// The message, naming our own options and commands.
std::string Explain(const std::exception& failure);
// Options under which the library speaks through this log, in the same words.
RuntimeOptions LoggingRuntime();

}  // namespace tensormount
