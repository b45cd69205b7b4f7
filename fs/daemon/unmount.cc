#include "daemon/unmount.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <simdjson.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"
#include "base/kernel.h"
#include "base/spawn.h"
#include "daemon/mount_status.h"
#include "process/child.h"
#include "process/log.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

std::string CommandOf(const Path& process) {
  std::string command;
  std::getline(std::ifstream(process / "comm"), command);
  return command;
}

bool UsesMount(const Path& process, const std::string& mount_point) {
  std::error_code gone;
  const auto leads_inside = [&](const Path& link) { return IsWithin(fs::read_symlink(link, gone), mount_point); };
  if (leads_inside(process / "cwd")) return true;
  for (fs::directory_iterator open(process / "fd", gone); open != fs::directory_iterator(); open.increment(gone)) {
    if (leads_inside(open->path())) return true;
  }
  std::ifstream maps(process / "maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" " + mount_point + "/") != std::string::npos) return true;
  }
  return false;
}

// Lists the processes that use the mount, each in the form "python3 (pid 4242)". A process uses the mount through an
// open file, a mapping or its working directory. Processes that we have no permission to inspect are missed.
std::vector<std::string> ProcessesUsing(const Path& mount_point) {
  std::vector<std::string> users;
  for (const fs::directory_entry& process : fs::directory_iterator("/proc")) {
    const std::string pid = process.path().filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos || !UsesMount(process, mount_point)) continue;
    users.push_back(fmt::format("{} (pid {})", CommandOf(process), pid));
  }
  return users;
}

// Returns a pidfd that becomes readable when the daemon exits, or nullopt if the daemon is dead or cannot be
// identified.
std::optional<File> WatchDaemon(const Path& mount_point) {
  std::string status;
  std::getline(std::ifstream(mount_point / ".status.json"), status);
  simdjson::dom::parser parser;
  int64_t pid = 0;
  if (parser.parse(status)["pid"].get(pid) != simdjson::SUCCESS) return std::nullopt;
  // Check the process's name. If the daemon is in another PID namespace, this pid may belong to an unrelated process.
  if (CommandOf(fmt::format("/proc/{}", pid)).find("tensormou") == std::string::npos) return std::nullopt;
  const auto descriptor = static_cast<int>(syscall(kernel::kPidfdOpen, pid, 0));
  if (descriptor < 0) return std::nullopt;
  return File(descriptor, "the daemon");
}

// Unmounts with fusermount3, a set-user-ID program. A user who is not root has no other way to unmount.
bool RunFusermount(const Path& mount_point, bool lazy) {
  return AwaitSuccess(Spawn({"fusermount3", lazy ? "-uqz" : "-uq", "--", mount_point}));
}

bool Detach(const Path& mount_point, bool lazy) {
  if (umount2(mount_point.c_str(), UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0) return true;
  if (errno != EPERM && errno != EBUSY) throw SystemError(mount_point.string(), "unmount it");
  return errno == EPERM && RunFusermount(mount_point, lazy);
}

}  // namespace

void Unmount(const Path& mount_point, bool lazy, bool may_ask_daemon) {
  const Path path = ResolveMountPoint(mount_point);
  if (!IsOurMount(path)) {
    throw Error(kAbsent, mount_point.string(), "no model is mounted here",
                "`findmnt -t fuse.tensormount` lists the mounts");
  }
  const std::optional<File> daemon = lazy || !may_ask_daemon ? std::nullopt : WatchDaemon(path);
  if (!Detach(path, lazy)) {
    const std::vector<std::string> users = ProcessesUsing(path);
    throw Error(kRefused, mount_point.string(),
                users.empty() ? "the mount is busy, or is another user's"
                              : fmt::format("the mount is busy: it is in use by {}", fmt::join(users, ", ")),
                "close the programs that use it; `unmount` and `store unmount` can also detach it with --lazy");
  }
  if (!daemon) return;
  // Wait with a timeout. The daemon keeps running if a bind mount or another mount namespace still uses the filesystem.
  constexpr int kExitTimeoutMilliseconds = 60'000;
  pollfd gone{daemon->descriptor(), POLLIN, 0};
  if (TEMP_FAILURE_RETRY(poll(&gone, 1, kExitTimeoutMilliseconds)) == 0) {
    LogWarning(mount_point.string() +
               ": unmounted, but its daemon is still running; it ends when no other mount uses it");
  }
}

}  // namespace tensormount
