#pragma once

// The options of -o that concern the mount itself.

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace tensormount {

struct MountOptions {
  bool foreground = false;
  bool allow_other = false;
  bool auto_unmount = false;
  bool direct_io = false;
  bool noexec = false;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<mode_t> umask;      // If absent, files are no more readable than the source.
  std::vector<std::string> labels;  // For SELinux, as they were given: context=...
};

}  // namespace tensormount
