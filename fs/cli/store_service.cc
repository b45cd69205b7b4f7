// The commands `store enable` and `store disable`.
#include "cli/store_service.h"

#include <fmt/core.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_mount.h"
#include "process/log.h"
#include "store/find_stores.h"

namespace tensormount {
namespace {

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || std::string_view("/._-").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string AdviceWithoutSystemd(const store::Store& store) {
  std::string line;
  for (const std::string& word : StoreCommand("mount", store)) line += " " + ShellWord(word);
  return "systemd is not running here. To mount shrunk folders after a reboot, add this to a crontab (after @reboot) "
         "or a container's entry point:\n " +
         Printable(line) + "\n";
}

std::string Enable(const store::Store& store, std::span<const std::string> option_lists) {
  const UserService service = ServiceOf(store);
  std::vector<std::string> stop = StoreCommand("unmount", store);
  stop.emplace_back("--lazy");
  service.Enable("The folders that tensormount has shrunk", StoreCommand("mount", store, option_lists), stop);
  return Printable(ShortPath(service.path())) +
         " mounts shrunk folders whenever you log in.\nTo have them mounted from boot, and while you are logged out, "
         "run `loginctl "
         "enable-linger`.\n";
}

ExitStatus RunEnable(const StoreArgument& argument) {
  return ForEachStore(argument, [&](const store::Store& store) {
    store.RequireExists();
    if (!EnsureMounted(store, argument.option_lists)) return kFailure;
    Print(Enable(store, argument.option_lists));
    if (!UserService::IsSystemdRunning()) Print(AdviceWithoutSystemd(store));
    return kSuccess;
  });
}

ExitStatus RunDisable(const StoreArgument& argument) {
  for (const store::Store& store : argument.stores()) ServiceOf(store).Disable();
  Print("After the next login or reboot, the shrunk folders need " + argument.CommandText("store mount") + ".\n");
  return kSuccess;
}

}  // namespace

UserService ServiceOf(const store::Store& store) {
  const bool is_default = store.folder() == store::DefaultStore().folder();
  const std::string own = fmt::format("-{:08x}", Crc32(AsBytes(store.folder().native())));
  return UserService("tensormount-store" + (is_default ? "" : own));
}

std::string EnableAtLogin(const store::Store& store) {
  if (!UserService::IsSystemdRunning()) return AdviceWithoutSystemd(store);
  try {
    return ServiceOf(store).IsEnabled() ? "Shrunk folders are mounted whenever you log in.\n" : Enable(store, {});
  } catch (const Error& failure) {
    LogWarning("shrunk folders will not be mounted after a reboot: " + Explain(failure));
    return "";
  }
}

Action DeclareStoreEnable(CLI::App& command) { return DeclareWithStore(command, RunEnable); }
Action DeclareStoreDisable(CLI::App& command) { return DeclareWithStore(command, RunDisable); }

}  // namespace tensormount
