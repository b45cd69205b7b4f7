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

void LogToSyslog();

// The message, naming our own options and commands.
std::string Explain(const std::exception& failure);
// Options under which the library speaks through this log, in the same words.
RuntimeOptions LoggingRuntime();

}  // namespace tensormount
