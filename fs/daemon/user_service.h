#pragma once

// Installs and removes a systemd user unit.

#include <string>
#include <vector>

#include "base/file.h"

namespace tensormount {

// A systemd user unit that starts a daemon at each login. This class only creates and removes the unit's files, so
// systemd need not be running.
class UserService {
 public:
  // `name` does not include the ".service" suffix.
  explicit UserService(const std::string& name);

  const Path& path() const { return unit_; }
  bool IsEnabled() const { return LinkStatus(wanted_) && LinkStatus(unit_); }
  // `start` and `stop` are command lines. The `start` command must exit once its daemons are ready.
  void Enable(const std::string& description, const std::vector<std::string>& start,
              const std::vector<std::string>& stop) const;
  void Disable() const;

  static bool IsSystemdRunning() { return LinkStatus("/run/systemd/system").has_value(); }

 private:
  Path unit_;
  Path wanted_;
};

}  // namespace tensormount
