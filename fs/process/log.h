#pragma once

// The process's log. Any thread may write to it.

#include <exception>
#include <string>
#include <string_view>

#include "source/runtime.h"

namespace tensormount {

// Each call writes one line, to standard error until LogToSyslog is called. With TENSORMOUNT_LOG=json, each line is a
// JSON object.
void LogNote(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);
// Logs the error that ends the command. A JSON line includes the error's kind.
void LogFailure(const std::exception& failure);

// With TENSORMOUNT_LOG=json+progress, the log also reports the progress of long operations. `total` is 0 if it is
// unknown.
bool LogsProgress();
void LogProgress(std::string_view step, uint64_t done, uint64_t total);

void LogToSyslog();

// Returns the error's message. Options are spelled as command-line flags ("--force"), except in a JSON log, where they
// are described in words ("the force option").
std::string Explain(const std::exception& failure);
// Returns options that make the library write to this log, with the same wording as Explain.
RuntimeOptions LoggingRuntime();

}  // namespace tensormount
