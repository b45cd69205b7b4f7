#include "base/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/text.h"

namespace tensormount {
namespace {

struct Diagnosis {
  ErrorKind kind;
  std::string_view remedy;
};

Diagnosis Diagnose(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return {kAbsent, "check the path"};
    case EACCES:
    case EPERM:
    case EROFS:
      return {kRefused, "check the permissions"};
    case EIO:
    case EBADMSG:
    case EUCLEAN:
      return {kDamaged, "check the device and try again"};
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return {kTemporary, "free some space or use another disk"};
    case EMFILE:
    case ENFILE:
      return {kTemporary, "raise the limit on open files (ulimit -n)"};
    case ENOMEM:
      return {kTemporary, "free some memory or raise its limit"};
    default:
      return {kTemporary, "check the device and try again"};
  }
}

}  // namespace

std::string_view NameOf(ErrorKind kind) {
  constexpr std::array kNames = {"absent", "refused", "temporary", "damaged", "unsupported", "usage"};
  return kNames.at(static_cast<size_t>(kind));
}

Error::Error(ErrorKind kind, std::string_view file, std::string_view cause, const Remedy& remedy)
    : std::runtime_error(Printable(fmt::format("{}: {}; {}{}{}", file, cause, remedy.before,
                                               remedy.term ? PlainWording(*remedy.term) : "", remedy.after))),
      kind_(kind),
      term_(remedy.term),
      size_after_term_(Printable(remedy.after).size()) {}

void Error::RethrowUnless(std::initializer_list<ErrorKind> expected) const {
  if (std::ranges::count(expected, kind_) == 0) throw;
}

std::string Error::Explain(Wording wording) const {
  std::string message = what();
  if (!term_) return message;
  const size_t size = PlainWording(*term_).size();
  return message.replace(message.size() - size_after_term_ - size, size, wording(*term_));
}

std::string Explain(const std::exception& failure, Wording wording) {
  const auto* ours = dynamic_cast<const Error*>(&failure);
  return ours != nullptr ? ours->Explain(wording) : Printable(failure.what());
}

FormatError::FormatError(std::string_view file, uint64_t offset, std::string_view cause, const Remedy& remedy,
                         ErrorKind kind)
    : Error(kind, file, fmt::format("byte {}: {}", offset, cause), remedy) {}

SystemError::SystemError(std::string_view file, std::string_view action, int code)
    : Error(Diagnose(code).kind, file, fmt::format("cannot {}: {}", action, std::generic_category().message(code)),
            Diagnose(code).remedy) {}

}  // namespace tensormount
