#include "process/arguments.h"

#include <algorithm>
#include <string_view>

namespace tensormount {

std::vector<std::string> TakeArguments(std::span<char*> arguments) {
  constexpr std::string_view kEndOfScheme = "://";
  std::vector<std::string> copies(arguments.begin(), arguments.end());
  for (char* argument : arguments) {
    // A URL may be embedded in a list of options, so its end is unknown. Mask the rest of the argument.
    const std::string_view text = argument;
    const size_t scheme = text.find(kEndOfScheme);
    if (scheme == std::string_view::npos || text.find_first_of("@?#", scheme) == std::string_view::npos) continue;
    std::fill(argument + scheme + kEndOfScheme.size(), argument + text.size(), '*');
  }
  return copies;
}

}  // namespace tensormount
