#include "base/error.h"

#include <fmt/core.h>

#include <system_error>

#include "base/text.h"

namespace tensormount {
namespace {

std::string_view RemedyFor(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return "check the path";
    case EACCES:
    case EPERM:
    case EROFS:
      return "check the permissions";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "free some space or use another disk";
    case EMFILE:
    case ENFILE:
      return "raise the limit on open files (ulimit -n)";
    case ENOMEM:
      return "free some memory or raise its limit";
    default:
      return "check the device and try again";
  }
}

}  // namespace

Error::Error(std::string_view file, std::string_view cause, std::string_view remedy)
    : std::runtime_error(Printable(fmt::format("{}: {}; {}", file, cause, remedy))) {}

FormatError::FormatError(std::string_view file, uint64_t offset, std::string_view cause, std::string_view remedy)
    : Error(file, fmt::format("byte {}: {}", offset, cause), remedy) {}

SystemError::SystemError(std::string_view file, std::string_view action, int code)
    : Error(file, fmt::format("cannot {}: {}", action, std::generic_category().message(code)), RemedyFor(code)),
      code_(code) {}

}  // namespace tensormount
