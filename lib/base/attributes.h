#pragma once

// The times and permissions that a copy or a mount inherits from its source file.

#include <sys/stat.h>

#include <optional>

namespace tensormount {

inline bool operator==(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

// The modification time and permissions to restore on a copy of a file.
struct Stamp {
  static Stamp Of(const struct stat& status) { return {status.st_mtim, status.st_mode & ACCESSPERMS}; }

  timespec modified{};
  mode_t permissions = 0;
};

// The times and read permissions that a mount takes from its source.
struct Attributes {
  timespec modified{};
  mode_t mode = 0444;
  std::optional<gid_t> group;

  static Attributes Of(const struct stat& status) { return {status.st_mtim, status.st_mode & 0444, status.st_gid}; }

  // Returns the mode to report when a mount or a copy gives the file the group `other_group`. If that differs from the
  // file's real group, the mode is reduced so that the change of group gives nobody new access.
  mode_t ModeFor(std::optional<gid_t> other_group) const {
    constexpr mode_t kAllButOwner = S_IRGRP | S_IROTH;
    const bool is_same = !group || !other_group || group == other_group;
    return is_same || (mode & kAllButOwner) == kAllButOwner ? mode : mode & ~kAllButOwner;
  }

  // Reduces the read permissions, so that this file is readable only by users who can also read `other`.
  void LimitTo(const Attributes& other) {
    if (!group) group = other.group;
    mode &= other.ModeFor(group);
  }
};

}  // namespace tensormount
