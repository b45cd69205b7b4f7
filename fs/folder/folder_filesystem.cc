#include "folder/folder_filesystem.h"

#include <linux/securebits.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/replies.h"
#include "daemon/session.h"
#include "folder/file_operations.h"
#include "open/mount_note.h"
#include "process/interrupts.h"
#include "process/log.h"
#include "store/folder_mount_point.h"

namespace tensormount::folder {
namespace {

struct FolderFilesystem {
  FolderFilesystem(const store::ShrunkFolder& folder, Runtime& runtime, std::function<void()> when_ready)
      : entries(folder),
        converter(entries, runtime),
        files(entries, converter, names, direct_io, runtime),
        on_ready(std::move(when_ready)) {}

  static FolderFilesystem& Of(fuse_req_t request) {
    return *static_cast<FolderFilesystem*>(fuse_req_userdata(request));
  }

  template <typename... Arguments>
  void Call(void (NameOperations::*method)(Arguments...), Arguments... arguments) {
    (names.*method)(arguments...);
  }
  template <typename... Arguments>
  void Call(void (FileOperations::*method)(Arguments...), Arguments... arguments) {
    (files.*method)(arguments...);
  }
  template <typename... Arguments>
  static void Call(void (*function)(Arguments...), Arguments... arguments) {
    function(arguments...);
  }

  void Report(const std::exception& failure) {
    if (logged.IsNew(failure)) LogError(Explain(failure));
  }

  DirectIo direct_io{DirectIo::Mode::kWherePossible};
  Entries entries;
  FileConverter converter;
  NameOperations names{entries, converter};
  FileOperations files;
  std::function<void()> on_ready;
  LoggedFailures logged;
};

// Chooses the errno to give the calling program. Only errors about disk space and writability keep their own code. All
// others become EIO, so that, for example, a missing pack is not reported as ENOENT for a file that exists.
int ErrnoFor(const Error& failure) {
  const int code = failure.details().system_code;
  return code == ENOSPC || code == EDQUOT || code == EROFS || code == EFBIG ? code : EIO;
}

// Calls a request handler. Turns any exception into an errno reply, because exceptions must not unwind into libfuse.
template <auto kOperation, typename... Arguments>
void Dispatch(fuse_req_t request, Arguments... arguments) {
  FolderFilesystem& filesystem = FolderFilesystem::Of(request);
  try {
    filesystem.Call(kOperation, request, arguments...);
  } catch (const ErrnoError& failure) {
    fuse_reply_err(request, failure.code());
  } catch (const Error& failure) {
    filesystem.Report(failure);
    fuse_reply_err(request, ErrnoFor(failure));
  } catch (const std::exception& failure) {
    filesystem.Report(failure);
    fuse_reply_err(request, EIO);
  }
}

// Returns the table of FUSE handlers. It has no handlers for file locks, so the kernel handles locks itself, separately
// for each mount.
fuse_lowlevel_ops Operations() {
  fuse_lowlevel_ops operations{};
  operations.init = [](void* filesystem, fuse_conn_info* connection) {
    connection->want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_HANDLE_KILLPRIV);
    // Ask the kernel not to apply the umask. The underlying filesystem must apply it instead, because a directory's
    // default ACL there overrides the umask.
    connection->want |= connection->capable & (FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK);
    connection->max_background = 512;
    static_cast<FolderFilesystem*>(filesystem)->on_ready();
  };
  operations.forget = [](fuse_req_t request, fuse_ino_t number, uint64_t lookups) {
    FolderFilesystem::Of(request).names.Forget(number, lookups);
    fuse_reply_none(request);
  };
  operations.lookup = Dispatch<&NameOperations::Lookup>;
  operations.getattr = Dispatch<&NameOperations::GetAttributes>;
  operations.setattr = Dispatch<&NameOperations::SetAttributes>;
  operations.readlink = Dispatch<&NameOperations::ReadLink>;
  operations.mknod = Dispatch<&NameOperations::MakeNode>;
  operations.mkdir = Dispatch<&NameOperations::MakeFolder>;
  operations.symlink = Dispatch<&NameOperations::MakeSymlink>;
  operations.link = Dispatch<&NameOperations::Link>;
  operations.unlink = Dispatch<&NameOperations::Unlink>;
  operations.rmdir = Dispatch<&NameOperations::RemoveFolder>;
  operations.rename = Dispatch<&NameOperations::Rename>;
  operations.statfs = Dispatch<&NameOperations::Statistics>;
  operations.getxattr = Dispatch<&NameOperations::GetExtended>;
  operations.listxattr = Dispatch<&NameOperations::ListExtended>;
  operations.setxattr = Dispatch<&NameOperations::SetExtended>;
  operations.removexattr = Dispatch<&NameOperations::RemoveExtended>;
  operations.open = Dispatch<&FileOperations::Open>;
  operations.create = Dispatch<&FileOperations::Create>;
  operations.read = Dispatch<&FileOperations::Read>;
  operations.write = Dispatch<&FileOperations::Write>;
  operations.flush = Dispatch<&FileOperations::Flush>;
  operations.release = Dispatch<&FileOperations::Release>;
  operations.releasedir = Dispatch<&FileOperations::Release>;
  operations.fsync = Dispatch<&FileOperations::Sync>;
  operations.fsyncdir = Dispatch<&FileOperations::Sync>;
  operations.fallocate = Dispatch<&FileOperations::Allocate>;
  operations.lseek = Dispatch<&FileOperations::Seek>;
  operations.copy_file_range = Dispatch<&FileOperations::CopyRange>;
  operations.opendir = Dispatch<&FileOperations::OpenFolder>;
  operations.readdir = Dispatch<&FileOperations::ReadFolder>;
  operations.ioctl = Dispatch<&FileOperations::Control>;
  return operations;
}

}  // namespace

void ServeFolder(const store::ShrunkFolder& folder, MountOptions options, Runtime& runtime,
                 const std::function<void()>& on_ready) {
  std::signal(SIGPIPE, SIG_IGN);
  // When running as root, let other users access the mount, subject to the files' permissions.
  //
  // Also keep root's capabilities across setfsuid. The daemon takes on the calling user's uid and gid to create a file,
  // but not the user's supplementary groups. Without the capabilities, the daemon could not write to a directory that
  // only those groups may write to.
  if (geteuid() == 0) {
    options.allow_other = true;
    prctl(PR_SET_SECUREBITS, prctl(PR_GET_SECUREBITS) | SECBIT_NO_SETUID_FIXUP);
  }
  const Path point = store::PrepareFolder(folder, runtime);
  const Interrupts interrupts(FuseSession::Stop);
  FolderFilesystem filesystem(folder, runtime, on_ready);
  // fusermount3 needs write access to the mount point.
  std::optional<store::UnlockedMountPoint> unlocked(std::in_place, point);
  FuseSession session({folder.folder(), point, options, true}, Operations(), &filesystem, filesystem.direct_io);
  unlocked.reset();
  session.Serve();
}

}  // namespace tensormount::folder
