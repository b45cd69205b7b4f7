#pragma once

// Reads environment variables.

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace tensormount {

// Returns the value of the first variable that is set and not empty, or `otherwise` if there is none.
inline std::string FromEnvironment(std::initializer_list<const char*> variables, std::string otherwise = "") {
  for (const char* variable : variables) {
    if (const char* value = secure_getenv(variable); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

}  // namespace tensormount
