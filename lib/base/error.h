#pragma once

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/wording.h"

namespace tensormount {

enum class ErrorKind {
  kAbsent,       // It is certainly not there.
  kRefused,      // It may be there, but we are not allowed.
  kTemporary,    // Nothing is known: the server is busy, the file is changing, or the system is short of something.
  kDamaged,      // The bytes are wrong, cut short, or on a bad sector.
  kUnsupported,  // It may be sound, but it is not something that we handle, or it is past a limit.
  kUsage,        // What was asked makes no sense.
};
using enum ErrorKind;
std::string_view NameOf(ErrorKind kind);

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

// Reads "file: cause; remedy", and is safe to print whatever a model put in it.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, std::string_view file, std::string_view cause, const Remedy& remedy);

  ErrorKind kind() const { return kind_; }
  // The first line of every handler that goes on: it names the kinds that it means.
  void RethrowUnless(std::initializer_list<ErrorKind> expected) const;
  // what(), in the application's words.
  std::string Explain(Wording wording) const;

 private:
  ErrorKind kind_;
  std::optional<Term> term_;
  size_t size_after_term_;
};

// The same for any exception.
std::string Explain(const std::exception& failure, Wording wording);

// A checksum or a decompressor found the bytes damaged. Trying again cannot help.
class CheckError : public Error {
 public:
  CheckError(std::string_view file, std::string_view cause, const Remedy& remedy)
      : Error(kDamaged, file, cause, remedy) {}
  explicit CheckError(const Error& damage) : Error(damage) {}
};

// A file breaks the rules of its format.
class FormatError : public Error {
 public:
  FormatError(std::string_view file, uint64_t offset, std::string_view cause, const Remedy& remedy,
              ErrorKind kind = kDamaged);
};

// A system call failed. `action` completes "cannot ...".
class SystemError : public Error {
 public:
  SystemError(std::string_view file, std::string_view action, int code = errno);
};

class UsageError : public Error {
 public:
  UsageError(std::string_view subject, std::string_view cause, const Remedy& remedy)
      : Error(kUsage, subject, cause, remedy) {}
};

// Whoever wanted the result has stopped waiting for it.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// What `work` returns, or none if it meets damage.
auto UnlessDamaged(const auto& work) -> std::optional<decltype(work())> try {
  return work();
} catch (const Error& failure) {
  failure.RethrowUnless({kDamaged});
  return std::nullopt;
}

inline constexpr std::string_view kFetchAgain = "download or copy it again";
inline constexpr std::string_view kExportAgain = "export the model again";
inline Remedy FetchMissingShard() { return {"download it too, or name its folder with ", Term::kShardsOption}; }

}  // namespace tensormount
