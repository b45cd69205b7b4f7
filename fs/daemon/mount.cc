#include "daemon/mount.h"

#include <sys/mount.h>
#include <unistd.h>

#include "daemon/background.h"
#include "daemon/filesystem.h"
#include "daemon/mount_point.h"
#include "daemon/mount_status.h"
#include "daemon/session.h"
#include "process/interrupts.h"
#include "process/log.h"

namespace tensormount {

void Remount(const Path& mount_point, const MountOptions& options) {
  const Path path = ResolveMountPoint(mount_point);
  if (!IsServed(path)) throw Error(kAbsent, mount_point.native(), "no model is mounted here", "leave out remount");
  const unsigned long flags =
      MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV | (options.noexec ? MS_NOEXEC : 0);
  if (mount(nullptr, path.c_str(), nullptr, flags, nullptr) != 0) throw SystemError(mount_point.native(), "remount it");
  LogNote("the mount stays read-only, and its tensormount options are unchanged");
}

void Mount(const MountRequest& request) {
  RequireFuse();
  std::optional<Background> background;
  if (!request.options.foreground) background.emplace();
  std::signal(SIGPIPE, SIG_IGN);

  MountPoint::RequireFree(request.mount_point);  // Check before opening the model, which can be slow.
  Served served = request.open();
  if (background) Background::OutliveParent();
  if (request.options.umask) served.attributes = {served.attributes.modified, 0444 & ~*request.options.umask};

  const Interrupts interrupts(FuseSession::Stop);
  const Owner owner{request.options.uid.value_or(getuid()), request.options.gid.value_or(getgid()),
                    request.options.gid ? std::nullopt : std::optional(getgid())};
  Filesystem filesystem(served, owner, request.options.direct_io, [&] {
    request.on_ready();
    if (background && !background->Detach()) kill(getpid(), SIGTERM);
  });
  const MountPoint mount_point(request.mount_point);
  FuseSession({request.source, mount_point.path(), request.options}, Filesystem::Operations(), &filesystem,
              filesystem.direct_io())
      .Serve();
}

}  // namespace tensormount
