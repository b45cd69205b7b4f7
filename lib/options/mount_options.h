#pragma once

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
  std::optional<mode_t> umask;      // None: no more readers than the source has.
  std::vector<std::string> labels;  // For SELinux, as they were given: context=...
};

}  // namespace tensormount
