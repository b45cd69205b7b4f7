#pragma once

#include <sys/ioctl.h>

#include <array>
#include <climits>

#include "store/shrunk_folder.h"

namespace tensormount::store {

inline constexpr std::string_view kInUse = "a program has it open";

// What a command asks of a mounted folder's daemon, which alone may change its tree. It is an ioctl on the mount's
// root.
struct FolderRequest {
  enum class Action : uint32_t {
    kShrink,     // The file's pack is in the store, and the caller holds the store's lock.
    kMakePlain,  // Whole, and checked against its SHA-256.
    kSweep,      // Drops the held files that have no names.
  };
  enum class Outcome : uint32_t { kDone, kLeftAlone, kFailed };

  Action action = Action::kSweep;
  std::array<char, PATH_MAX> path{};  // From the root.
  // For kShrink: the file as it was when it was packed.
  Digest sha256{};
  struct stat status {};

  Outcome outcome = Outcome::kFailed;
  ErrorKind kind = kTemporary;
  std::array<char, 1024> cause{};
  std::array<char, 256> remedy{};
};

inline constexpr unsigned kFolderRequestCode = _IOWR('t', 0xA1, FolderRequest);

// Cuts it short if need be.
void SetText(std::span<char> field, std::string_view text);
std::string TextIn(std::span<const char> field);

// `path` is in the folder's tree. Returns why not, if the file is to stay as it is.
std::optional<std::string> AskDaemon(const ShrunkFolder& folder, FolderRequest request, const Path& path);

}  // namespace tensormount::store
