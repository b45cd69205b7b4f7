#pragma once

// The systemd unit that mounts a store after a restart.

#include "cli/store_command.h"
#include "daemon/user_service.h"

namespace tensormount {

UserService ServiceOf(const store::Store& store);

// Enables the store's unit if systemd is running. Returns a message that says how the store is mounted after a reboot.
std::string EnableAtLogin(const store::Store& store);

}  // namespace tensormount
