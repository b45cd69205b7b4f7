#pragma once

// The -o options that concern the mount itself.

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
  std::optional<mode_t> umask;      // If absent, removes the permissions that the model's own files lack.
  std::vector<std::string> labels;  // SELinux options such as "context=...", exactly as the user gave them.
};

}  // namespace tensormount
