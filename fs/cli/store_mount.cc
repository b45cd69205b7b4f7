// store mount, unmount, enable and disable.
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/print.h"
#include "cli/store_command.h"
#include "daemon/mount.h"
#include "daemon/mount_point.h"
#include "daemon/unmount.h"
#include "process/log.h"
#include "store/tree.h"

namespace tensormount {
namespace {

std::vector<std::string> MountCommand(const StoreArgument& argument) {
  std::vector<std::string> words = {std::filesystem::read_symlink("/proc/self/exe"), "store", "mount", "--store",
                                    argument.store().folder()};
  for (const std::string& list : argument.option_lists) words.insert(words.end(), {"-o", list});
  return words;
}

void WarnOfUnusedOptions(const StoreArgument& argument) {
  if (!argument.option_lists.empty())
    LogWarning("the store is mounted already; unmount it first to change its options");
}

void MountStore(const StoreArgument& argument, bool foreground) {
  const store::Store store = argument.store();
  Settings settings = argument.settings();
  settings.mount.foreground = foreground;
  RequireFuse();
  store.Create();
  // Until it is mounted, so that two commands do not mount one over the other.
  const File lock(store.folder(), O_RDONLY);
  flock(lock.descriptor(), LOCK_EX);
  if (IsMounted(store)) return WarnOfUnusedOptions(argument);
  if (IsServed(store.mount_point())) {
    throw Error(kRefused, store.folder().native(), "it was moved while it was mounted",
                "run " + argument.CommandText("store unmount") + " first");
  }
  const auto open = [&]() -> Served {
    const RuntimePtr runtime = Runtime::Start(RuntimeFor(Purpose::kServe, settings));
    const Attributes attributes{.modified = {.tv_sec = time(nullptr)}};
    return {.runtime = runtime, .root = store::MakeTree(store, *runtime), .attributes = attributes, .is_fixed = false};
  };
  Mount({store.folder(), store.mount_point(), settings.mount, open, [&] { flock(lock.descriptor(), LOCK_UN); }});
}

ExitStatus RunEnable(const StoreArgument& argument) {
  if (IsMounted(argument.store())) WarnOfUnusedOptions(argument);
  if (const ExitStatus status = EnsureMounted(argument); status != kSuccess) return status;
  const UserService service = ServiceOf(argument.store());
  service.Enable("The tensormount store, which shrunk model files link to", MountCommand(argument));
  Print(Printable(ShortPath(service.path())) +
        " mounts the store whenever you log in.\nTo have it mounted from boot, and while you are logged out, run "
        "`loginctl enable-linger`.\n");
  if (!UserService::IsSystemdRunning()) {
    LogWarning("systemd is not running here, so run " + argument.CommandText("store mount") + " at each start instead");
  }
  return kSuccess;
}

ExitStatus RunDisable(const StoreArgument& argument) {
  ServiceOf(argument.store()).Disable();
  Print("After the next login or reboot, the links need " + argument.CommandText("store mount") + ".\n");
  return kSuccess;
}

Action DeclareWithStore(CLI::App& command, std::function<ExitStatus(const StoreArgument&)> run) {
  const auto argument = std::make_shared<StoreArgument>();
  AddStore(command, *argument);
  return [argument, run = std::move(run)] { return run(*argument); };
}

}  // namespace

// A mount moves with its folder, but its daemon goes on looking in the old place.
bool IsMounted(const store::Store& store) {
  return IsServed(store.mount_point()) && store::Store(SourceOfOurMount(store.mount_point()).value_or("/")).Exists();
}

// In a new process, since a daemon cannot be forked from one that has threads.
ExitStatus EnsureMounted(const StoreArgument& argument) {
  const store::Store store = argument.store();
  argument.settings();  // Wrong options are refused even if they are not needed now.
  if (IsMounted(store)) return kSuccess;
  const bool is_new = !LinkStatus(store.folder());
  std::vector<std::string> words = MountCommand(argument);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int failure = posix_spawn(&child, pointers[0], nullptr, nullptr, pointers.data(), environ)) {
    throw SystemError(words[0], "run it", failure);
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0) return kSuccess;
  if (is_new) store.RemoveIfEmpty();
  return kFailure;
}

UserService ServiceOf(const store::Store& store) {
  const bool is_usual = store.folder() == store::Store(store::Store::UsersFolder()).folder();
  const std::string own = fmt::format("-{:08x}", Crc32(AsBytes(store.folder().native())));
  return UserService("tensormount-store" + (is_usual ? "" : own));
}

Action DeclareStoreMount(CLI::App& command) {
  const auto foreground = std::make_shared<bool>();
  command.add_flag("-f,--foreground", *foreground, "Stay in the foreground, and log to standard error");
  return DeclareWithStore(command, [foreground](const StoreArgument& argument) {
    MountStore(argument, *foreground);
    return kSuccess;
  });
}

Action DeclareStoreUnmount(CLI::App& command) {
  const auto lazy = std::make_shared<bool>();
  command.add_flag("--lazy", *lazy, "Detach it even if it is busy");
  return DeclareWithStore(command, [lazy](const StoreArgument& argument) {
    const Path mount_point = argument.store().mount_point();
    IsOurMount(mount_point) ? Unmount(mount_point, *lazy) : LogNote(mount_point.native() + " was not mounted");
    return kSuccess;
  });
}

Action DeclareStoreEnable(CLI::App& command) { return DeclareWithStore(command, RunEnable); }
Action DeclareStoreDisable(CLI::App& command) { return DeclareWithStore(command, RunDisable); }

}  // namespace tensormount
