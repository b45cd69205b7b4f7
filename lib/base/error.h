#pragma once

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace tensormount {

// The source or the system failed. Reads "file: cause; remedy", and is safe to print whatever a model put in it.
class Error : public std::runtime_error {
 public:
  Error(std::string_view file, std::string_view cause, std::string_view remedy);
};

// A checksum or a decompressor found the bytes damaged.
class CheckError : public Error {
 public:
  using Error::Error;
};

// The command line asks for something that makes no sense.
class UsageError : public Error {
 public:
  using Error::Error;
};

// A file breaks the rules of its format.
class FormatError : public Error {
 public:
  FormatError(std::string_view file, uint64_t offset, std::string_view cause, std::string_view remedy);
};

// A system call failed. `action` completes "cannot ...".
class SystemError : public Error {
 public:
  SystemError(std::string_view file, std::string_view action, int code = errno);
  int code() const { return code_; }

 private:
  int code_;
};

// Whoever wanted the result has stopped waiting for it.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

inline constexpr std::string_view kFetchAgain = "download or copy it again";
inline constexpr std::string_view kExportAgain = "export the model again";

}  // namespace tensormount
