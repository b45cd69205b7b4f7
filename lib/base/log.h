#pragma once

#include <string_view>

// One line per call, on standard error until LogToSyslog. Any thread may log.
namespace tensormount {

void LogNote(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

void LogToSyslog();

}  // namespace tensormount
