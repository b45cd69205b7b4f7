#pragma once

// The requests that commands send to the daemon of a mounted shrunk folder.

#include <sys/ioctl.h>

#include <array>
#include <climits>

#include "store/shrunk_folder.h"

namespace tensormount::store {

inline constexpr std::string_view kInUse = "a program has it open";

// A request and its reply, passed by an ioctl on the mount's root. While a folder is mounted, only its daemon may
// change the directory tree that backs it.
struct FolderRequest {
  enum class Action : uint32_t {
    // Turns an ordinary file into a shrunk file, whose bytes come from its pack. The pack must already be in the store,
    // and the caller must hold the store's lock.
    kShrink,
    kMakePlain,  // Decompresses a shrunk file back to an ordinary file, and checks its SHA-256.
    kSweep,      // Deletes the shrunk files that no directory entry refers to any more.
  };
  enum class Outcome : uint32_t { kDone, kLeftAlone, kFailed };

  Action action = Action::kSweep;
  std::array<char, PATH_MAX> path{};  // Relative to the mount's root.
  // For kShrink: the hash and status that the file had when it was packed.
  Digest sha256{};
  struct stat status {};

  Outcome outcome = Outcome::kFailed;
  ErrorKind kind = kTemporary;
  std::array<char, 1024> cause{};
  std::array<char, 256> remedy{};
};

inline constexpr unsigned kFolderRequestCode = _IOWR('t', 0xA1, FolderRequest);

// Copies `text` into a fixed-size field, truncating it if it does not fit.
void SetText(std::span<char> field, std::string_view text);
std::string TextIn(std::span<const char> field);

// Sends `request` for `path`, which is under folder.tree(). Returns nullopt on success, or the daemon's reason for
// leaving the file unchanged. Throws if the request fails.
std::optional<std::string> AskDaemon(const ShrunkFolder& folder, FolderRequest request, const Path& path);

}  // namespace tensormount::store
