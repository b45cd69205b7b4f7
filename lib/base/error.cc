#include "base/error.h"

#include <fmt/core.h>

#include <array>
#include <system_error>

#include "base/text.h"
#include "base/wording.h"

namespace tensormount {
namespace {

struct Diagnosis {
  ErrorKind kind;
  Remedy remedy;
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
      return {kUnreadable, {"check the disk, or for a file in a shrunk folder, try ", Term::kStoreCheckCommand}};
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

std::string MessageOf(const Error::Details& error, Wording wording) {
  const Remedy& remedy = error.remedy;
  const std::string offset = error.offset ? fmt::format("byte {}: ", *error.offset) : "";
  return Printable(fmt::format("{}: {}{}; {}{}{}", error.path, offset, error.cause, remedy.before,
                               remedy.term ? wording(*remedy.term) : "", remedy.after));
}

}  // namespace

PublicErrorKind PublicKindOf(ErrorKind kind) {
  if (kind == kAbsent) return PublicErrorKind::kAbsent;
  if (kind == kRefused) return PublicErrorKind::kRefused;
  if (kind == kTemporary) return PublicErrorKind::kTemporary;
  if (kind == kUsage) return PublicErrorKind::kUsage;
  return kDamage.Contains(kind) ? PublicErrorKind::kDamaged : PublicErrorKind::kUnsupported;
}

std::string_view NameOf(PublicErrorKind kind) {
  constexpr std::array kNames = {"absent", "refused", "temporary", "damaged", "unsupported", "usage"};
  return kNames.at(static_cast<size_t>(kind));
}

Error::Error(Details details) {
  std::string message = MessageOf(details, PlainWording);
  shared_ = std::make_shared<const Shared>(Shared{std::move(details), std::move(message)});
}

Error::Error(ErrorKind kind, std::string_view path, std::string_view cause, const Remedy& remedy)
    : Error(Details{kind, std::string(path), std::nullopt, std::string(cause), remedy}) {}

void Error::RethrowUnless(ErrorKinds expected) const {
  if (!Is(expected)) throw;
}

Error Error::WithKind(ErrorKind kind) const {
  Details changed = details();
  changed.kind = kind;
  return Error(std::move(changed));
}

std::string Error::Explain(Wording wording) const { return MessageOf(details(), wording); }

std::string Explain(const std::exception& failure, Wording wording) {
  const auto* ours = dynamic_cast<const Error*>(&failure);
  return ours != nullptr ? ours->Explain(wording) : Printable(failure.what());
}

Error FormatError(std::string_view path, uint64_t offset, std::string_view cause, const Remedy& remedy,
                  ErrorKind kind) {
  return Error(Error::Details{kind, std::string(path), offset, std::string(cause), remedy});
}

Error SystemError(std::string_view path, std::string_view action, int code) {
  const auto [kind, remedy] = Diagnose(code);
  const std::string cause = fmt::format("cannot {}: {}", action, std::generic_category().message(code));
  return Error(Error::Details{kind, std::string(path), std::nullopt, cause, remedy, code});
}

Remedy FetchMissingShard() { return {"download it too, or name its folder with ", Term::kShardsOption}; }

}  // namespace tensormount
