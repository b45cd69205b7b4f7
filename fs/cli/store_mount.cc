#include "cli/store_mount.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>

#include "base/mount_table.h"
#include "base/spawn.h"
#include "daemon/mount.h"
#include "daemon/mount_status.h"
#include "daemon/session.h"
#include "daemon/unmount.h"
#include "folder/folder_filesystem.h"
#include "folder/supervisor.h"
#include "process/child.h"
#include "process/log.h"
#include "store/background.h"
#include "store/find_stores.h"
#include "store/link_tree.h"

namespace tensormount {
namespace {

struct StoreMountArguments {
  StoreArgument store;
  bool foreground = false;
  std::string only;
};

MountState StateOfMount(const std::function<bool(const MountedFilesystem&)>& matches) {
  MountState state = MountState::kUnmounted;
  for (const MountedFilesystem& mount : MountTable()) {
    if (!mount.is_ours || !matches(mount)) continue;
    if (mount.is_covered) {
      state = MountState::kCovered;
      continue;
    }
    const DaemonState daemon = AskDaemonState(mount.point);
    if (daemon == DaemonState::kServing) return MountState::kMounted;
    return daemon == DaemonState::kDead ? MountState::kDead : MountState::kHung;
  }
  return state;
}

// Returns whether `point` is mounted and working. Throws if its daemon hangs, or if another mount hides it.
bool IsMountedAndWorking(MountState state, const Path& point, const StoreArgument& argument) {
  if (state == MountState::kHung) {
    throw Error(kTemporary, point.native(), "its daemon does not answer",
                "kill the daemon, then run " + argument.CommandText("store mount"));
  }
  if (state == MountState::kCovered)
    throw Error(kRefused, point.native(), "another mount covers it", "unmount that first");
  if (state == MountState::kMounted && !argument.option_lists.empty())
    LogWarning(point.native() + " is mounted already; unmount it first to change its options");
  return state == MountState::kMounted;
}

// Hold this lock until the mount is ready, so that two commands do not mount on top of each other.
File LockForMounting(const Path& folder) {
  File lock(folder, O_RDONLY);
  flock(lock.descriptor(), LOCK_EX);
  return lock;
}

void MountLinks(const store::Store& store, const StoreMountArguments& arguments) {
  Settings settings = arguments.store.settings();
  settings.mount.foreground = arguments.foreground;
  const File lock = LockForMounting(store.folder());
  if (IsMountedAndWorking(StateOfLinks(store), store.mount_point(), arguments.store)) return;
  if (IsServed(store.mount_point())) {
    throw Error(kRefused, store.folder().native(), "it was moved while it was mounted",
                "run " + arguments.store.CommandText("store unmount") + " first");
  }
  const auto open = [&]() -> Served {
    const RuntimePtr runtime = Runtime::Start(RuntimeFor(Purpose::kServe, settings));
    const Attributes attributes{.modified = {.tv_sec = time(nullptr)}};
    return {
        .runtime = runtime, .root = store::MakeLinkTree(store, *runtime), .attributes = attributes, .is_fixed = false};
  };
  Mount({store.folder(), store.mount_point(), settings.mount, open, [&] { flock(lock.descriptor(), LOCK_UN); }});
}

int MountFolder(const store::ShrunkFolder& folder, const StoreMountArguments& arguments) {
  const store::FolderSettings own = folder.ReadSettings();
  const File lock = LockForMounting(folder.folder());
  MountState state = StateOf(folder);
  // The folder's daemon may just have died. Its supervisor process then still holds the folder's lock, and is about to
  // start a new daemon. Give the supervisor time to mount the folder again.
  for (int attempt = 0; attempt < 20; ++attempt) {
    if (state == MountState::kMounted || state == MountState::kHung) break;
    if (folder.TryLock(std::chrono::milliseconds(100))) break;
    state = StateOf(folder);
  }
  if (IsMountedAndWorking(state, own.path, arguments.store)) return kSuccess;
  if (state == MountState::kDead) UnmountFolder(folder, true);
  if (IsOurMount(own.path)) {
    throw Error(kRefused, own.path.native(),
                "another store's folder is mounted here, or this one was moved while it was mounted",
                "unmount that first");
  }
  const std::vector<std::string>& given = arguments.store.option_lists;
  const Settings settings = ParseSettings(given.empty() ? own.mount_options : given, "");
  const auto serve = [&](const std::function<void()>& on_ready) {
    folder::ServeFolder(folder, settings.mount, *Runtime::Start(RuntimeFor(Purpose::kServe, settings)), [&] {
      flock(lock.descriptor(), LOCK_UN);
      on_ready();
    });
  };
  const auto shrink_in_background = [&] {
    store::RunBackgroundShrinking(folder, *Runtime::Start(RuntimeFor(Purpose::kCheck, settings)));
  };
  return folder::Supervise(folder, {serve, shrink_in_background}, arguments.foreground);
}

// Records the store's location, so that later commands find it without --store. Mounting does not depend on this, so a
// failure is only a warning.
void RegisterNamedStore(const StoreArgument& argument) try {
  const Path named = store::NamedStore(argument.folder);
  if (!named.empty()) store::Register(store::Store(named));
} catch (const Error& failure) {
  LogWarning("other commands will need --store to find this store: " + Explain(failure));
}

// Mounts each folder from its own child process. A child normally exits once its folder is mounted. With --foreground
// it runs until the folder is unmounted.
ExitStatus RunStoreMount(const StoreMountArguments& arguments) {
  RequireFuse();
  std::vector<pid_t> children;
  const auto start = [&](const std::function<int()>& mount) {
    children.push_back(StartChild([&] {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      return mount();
    }));
  };
  ExitStatus status = ForEachStore(arguments.store, [&](const store::Store& store) {
    store.RequireExists();
    for (const store::ShrunkFolder& folder : FoldersInUse(store)) {
      if (arguments.only.empty() || folder.folder().filename() == arguments.only)
        start([&] { return MountFolder(folder, arguments); });
    }
    if (!arguments.only.empty() || !store.MayHaveLinks()) return kSuccess;
    start([&] {
      MountLinks(store, arguments);
      return kSuccess;
    });
    return kSuccess;
  });
  if (arguments.foreground && !children.empty()) RegisterNamedStore(arguments.store);
  bool has_mounted_any = false;
  for (const pid_t child : children) {
    if (AwaitSuccess(child)) {
      has_mounted_any = true;
    } else {
      status = kFailure;
    }
  }
  if (!arguments.foreground && has_mounted_any) RegisterNamedStore(arguments.store);
  return status;
}

ExitStatus UnmountStore(const store::Store& store, bool lazy) {
  std::set<store::ShrunkFolder> folders;
  for (const auto& [point, folder] : store::ShrunkFolder::Mounted()) {
    if (folder.parent_path() == store.shrunk_folders()) folders.emplace(folder);
  }
  store::Problems problems;
  for (const store::ShrunkFolder& folder : folders)
    problems.Attempt(folder.mount_point().value_or(""), [&] { UnmountFolder(folder, lazy); });
  const bool has_links = IsOurMount(store.mount_point());
  if (has_links) problems.Attempt(store.mount_point(), [&] { Unmount(store.mount_point(), lazy); });
  for (const MountedFilesystem& mount : MountTable()) {
    if (!mount.is_ours || !mount.is_covered || !IsWithin(mount.source, store.folder())) continue;
    problems.Attempt(mount.point, [&] {
      throw Error(kRefused, mount.point.native(), "another mount covers it", "unmount that first");
    });
  }
  if (folders.empty() && !has_links && problems.failures.empty()) LogNote(store.folder().native() + " was not mounted");
  return ReportFailures(problems);
}

}  // namespace

std::string_view NameOf(MountState state) {
  constexpr std::array kNames = {"mounted", "unmounted", "dead", "hung", "covered"};
  return kNames.at(static_cast<size_t>(state));
}

MountState StateOf(const store::ShrunkFolder& folder) {
  return StateOfMount([&](const MountedFilesystem& mount) { return mount.source == folder.folder(); });
}

// If someone moves a mounted store, the mount moves too, but its daemon still reads from the old path. Such a mount
// cannot work, so it is reported as unmounted.
MountState StateOfLinks(const store::Store& store) {
  return StateOfMount([&](const MountedFilesystem& mount) {
    return mount.point == store.mount_point() && store::Store(mount.source).Exists();
  });
}

std::vector<std::string> StoreCommand(const std::string& command, const store::Store& store,
                                      std::span<const std::string> option_lists) {
  std::vector<std::string> words = {std::filesystem::read_symlink("/proc/self/exe"), "store", command, "--store",
                                    store.folder()};
  for (const std::string& list : option_lists) words.insert(words.end(), {"-o", list});
  return words;
}

bool EnsureMounted(const store::ShrunkFolder& folder) {
  if (StateOf(folder) == MountState::kMounted) return true;
  std::vector<std::string> words = StoreCommand("mount", folder.store());
  words.insert(words.end(), {"--only", folder.folder().filename()});
  return AwaitSuccess(Spawn(std::move(words)));
}

bool EnsureMounted(const store::Store& store, std::span<const std::string> option_lists) {
  return AwaitSuccess(Spawn(StoreCommand("mount", store, option_lists)));
}

void UnmountFolder(const store::ShrunkFolder& folder, bool lazy) {
  const std::optional<Path> point = folder.mount_point();
  if (!point) return;
  // Retry for a while. The process that shrinks new files in the background opens the folder now and then, which
  // briefly makes the mount busy.
  for (int attempts_left = 20; folder.mount_point(); --attempts_left) {
    try {
      Unmount(*point, lazy, false);
    } catch (const Error& failure) {
      if (!failure.Is(kRefused) || attempts_left == 0) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
  // Wait for the daemon to exit and release the folder's lock. The wait can time out, because the daemon keeps running
  // while a bind mount or another mount namespace still uses the filesystem.
  if (!lazy && LinkStatus(folder.folder()) && !folder.TryLock(std::chrono::seconds(20)))
    LogWarning(point->native() + ": unmounted, but its daemon is still running; it ends when no other mount uses it");
}

Action DeclareStoreMount(CLI::App& command) {
  const auto arguments = std::make_shared<StoreMountArguments>();
  command.add_flag("-f,--foreground", arguments->foreground, "Stay in the foreground, and log to standard error");
  // A hidden option that EnsureMounted uses to mount one folder. Its value is the folder's directory name in the store.
  command.add_option("--only", arguments->only)->group("");
  AddStore(command, arguments->store);
  return [arguments] { return RunStoreMount(*arguments); };
}

Action DeclareStoreUnmount(CLI::App& command) {
  const auto lazy = std::make_shared<bool>();
  command.add_flag("--lazy", *lazy, "Detach it even if it is busy");
  return DeclareWithStore(command, [lazy](const StoreArgument& argument) {
    return ForEachStore(argument, [&](const store::Store& store) { return UnmountStore(store, *lazy); });
  });
}

}  // namespace tensormount
