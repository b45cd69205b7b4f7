#pragma once

// The Error class, its kinds, and helpers that build common errors.

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tensormount {

enum class ErrorKind {
  kAbsent,         // The thing asked for certainly does not exist.
  kRefused,        // Access is denied, or the operation is not allowed. The target may or may not exist.
  kTemporary,      // A retry may work: the server is busy, the file is changing, or the system is short of a resource.
  kMalformed,      // The file breaks the rules of its format, or is cut short.
  kCorrupt,        // A checksum or a decompressor found wrong bytes. Trying again cannot help.
  kUnreadable,     // The device reported an error, as it does for a bad sector.
  kUnsupported,    // The file may be valid, but tensormount does not handle it, or it exceeds a limit.
  kAmbiguous,      // The files can be read in two ways, and only the user knows which is right.
  kSeveralModels,  // A folder holds several models, and none was chosen.
  kUsage,          // The request is invalid, such as a bad argument or option.
};
using enum ErrorKind;

// A set of ErrorKind values.
class ErrorKinds {
 public:
  constexpr ErrorKinds(ErrorKind kind) : bits_(1U << static_cast<int>(kind)) {}  // NOLINT(google-explicit-constructor)
  constexpr ErrorKinds(std::initializer_list<ErrorKinds> sets) {
    for (const ErrorKinds set : sets) bits_ |= set.bits_;
  }

  constexpr bool Contains(ErrorKind kind) const { return (bits_ & ErrorKinds(kind).bits_) != 0; }

 private:
  uint32_t bits_ = 0;
};

// The stored bytes are not the ones that were written.
inline constexpr ErrorKinds kDamage = {kMalformed, kCorrupt, kUnreadable};
inline constexpr ErrorKinds kAbsentOrDamaged = {kAbsent, kDamage};
// The file is there, but its content cannot be used.
inline constexpr ErrorKinds kBadContent = {kDamage, kUnsupported, kAmbiguous, kSeveralModels};
// The problem is confined to one file, so work on other files can continue.
inline constexpr ErrorKinds kProblemWithFile = {kAbsent, kRefused, kBadContent};
// The kinds that SystemError can return.
inline constexpr ErrorKinds kSystemFailure = {kAbsent, kRefused, kTemporary, kUnreadable};

// The coarser error kinds that the JSON log and the C and Python APIs report. Their order must match the C API's
// tensormount_error_kind.
enum class PublicErrorKind { kAbsent, kRefused, kTemporary, kDamaged, kUnsupported, kUsage };
PublicErrorKind PublicKindOf(ErrorKind kind);
std::string_view NameOf(PublicErrorKind kind);

// A `Term` identifies an option or command that an error message can suggest. A `Wording` function spells a `Term` for
// the application's users, for example as "--force". The enum's values are listed in base/wording.h, so that adding a
// value does not recompile every file that includes this header.
enum class Term;
using Wording = std::string_view (*)(Term);
// The default Wording, for an application that supplies none.
std::string_view PlainWording(Term term);

// What to do about an error. It may name one of the application's options or commands.
struct Remedy {
  Remedy(const char* text) : before(text) {}             // NOLINT(google-explicit-constructor)
  Remedy(std::string_view text) : before(text) {}        // NOLINT(google-explicit-constructor)
  Remedy(std::string text) : before(std::move(text)) {}  // NOLINT(google-explicit-constructor)
  Remedy(std::string text_before, Term named, std::string text_after = "")
      : before(std::move(text_before)), term(named), after(std::move(text_after)) {}

  std::string before;
  std::optional<Term> term;
  std::string after;
};

// The exception for every failure that a user can meet. what() has the form "path: byte N: cause; remedy". It is safe
// to print, since control characters from a model file are escaped. Handlers must test the fields, never the text.
class Error final : public std::exception {
 public:
  struct Details {
    ErrorKind kind;
    std::string path;  // The file's name as the user knows it. A usage error may name an option or a tensor here.
    std::optional<uint64_t> offset;
    std::string cause;
    Remedy remedy;
    int system_code = 0;  // The errno, if a system call failed.
  };

  explicit Error(Details details);
  Error(ErrorKind kind, std::string_view path, std::string_view cause, const Remedy& remedy);

  const char* what() const noexcept override { return shared_->message.c_str(); }
  const Details& details() const { return shared_->details; }
  ErrorKind kind() const { return details().kind; }
  const std::string& path() const { return details().path; }

  bool Is(ErrorKinds kinds) const { return kinds.Contains(kind()); }
  // Rethrows the current exception unless its kind is in `expected`. A catch block that recovers from errors must call
  // this first.
  void RethrowUnless(ErrorKinds expected) const;
  Error WithKind(ErrorKind kind) const;
  // The same message as what(), with options and commands spelled by `wording`.
  std::string Explain(Wording wording) const;

 private:
  struct Shared {
    Details details;
    std::string message;
  };
  std::shared_ptr<const Shared> shared_;  // Shared, because copying an exception must not throw.
};

// Like Error::Explain, for any exception.
std::string Explain(const std::exception& failure, Wording wording);

// Returns an error about the byte at `offset` in a file.
Error FormatError(std::string_view path, uint64_t offset, std::string_view cause, const Remedy& remedy,
                  ErrorKind kind = kMalformed);

// Returns the error for a failed system call. `action` follows "cannot" in the message, as in "cannot open it".
Error SystemError(std::string_view path, std::string_view action, int code = errno);

// Whether a system call failed because the daemon of a FUSE mount has died, before the call or during it.
inline bool IsDaemonGone(int code) { return code == ENOTCONN || code == ECONNABORTED; }

// Thrown when an operation is interrupted through its stop token.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Returns the result of `work`, or nullopt if it throws an error of one of the `expected` kinds.
auto UnlessFailsWith(ErrorKinds expected, const auto& work) -> std::optional<decltype(work())> try {
  return work();
} catch (const Error& failure) {
  failure.RethrowUnless(expected);
  return std::nullopt;
}

// Returns the result of `work`, or nullopt if it meets damaged data.
auto UnlessDamaged(const auto& work) -> std::optional<decltype(work())> { return UnlessFailsWith(kDamage, work); }

inline constexpr std::string_view kFetchAgain = "download or copy it again";
inline constexpr std::string_view kExportAgain = "export the model again";
Remedy FetchMissingShard();

}  // namespace tensormount
