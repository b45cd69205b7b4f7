#include "daemon/session.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/error.h"
#include "base/handle.h"
#include "process/interrupts.h"
#include "process/log.h"

namespace tensormount {
namespace {

// These are global because neither libfuse's log callback nor a signal handler receives a pointer to user data.
std::atomic<fuse_session*> running_session = nullptr;
DirectIo* running_direct_io = nullptr;
std::string libfuse_mount_error;

// Receives libfuse's log messages. During mounting, a message is saved so that a mount error can quote it. After
// mounting, each message is logged as a warning.
void OnFuseLog(fuse_log_level /*level*/, const char* format, va_list arguments) {
  std::array<char, 512> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  const std::string text(line.data(), std::string_view(line.data()).find_last_not_of('\n') + 1);
  if (running_session == nullptr) {
    libfuse_mount_error = text;
  } else {
    LogWarning(text);
  }
}

// Returns the mount options for libfuse. An unknown option would make the mount fail, so the result has only options
// that libfuse is sure to know.
std::string FuseOptions(const FuseSession::Request& request) {
  std::string options = "subtype=tensormount,default_permissions,nosuid,nodev";
  if (!request.is_writable) options += ",ro";
  if (request.options.allow_other) options += ",allow_other";
  if (request.options.auto_unmount) options += ",auto_unmount";
  if (request.options.noexec) options += ",noexec";
  char* escaped = nullptr;
  // Like mount(8), drop the SELinux context options if the kernel has no SELinux, since it would reject them.
  const bool has_selinux = access("/sys/fs/selinux/enforce", F_OK) == 0;
  for (const std::string& label : request.options.labels) {
    if (has_selinux) fuse_opt_add_opt_escaped(&escaped, label.c_str());
  }
  fuse_opt_add_opt_escaped(&escaped, ("fsname=" + request.source).c_str());
  return options + "," + Handle<char, std::free>(Allocated(escaped)).get();
}

// Reads a request from /dev/fuse, and changes ECONNABORTED to ENODEV to avoid a hang. Both errors mean that the
// filesystem was unmounted. ECONNABORTED occurs if a request was being delivered at the time. libfuse prints a message
// for ECONNABORTED, and may cancel the printing thread part-way. stderr would then stay locked, and the process would
// never exit.
ssize_t ReadRequest(int device, void* buffer, size_t size, void* /*filesystem*/) {
  const ssize_t count = read(device, buffer, size);
  if (count < 0 && (errno == ENODEV || errno == ECONNABORTED)) {
    ProcessStop().request_stop();  // Cancel the requests in progress, or libfuse would wait for them to finish.
    errno = ENODEV;
  }
  if (count > 0) running_direct_io->InspectRequest({static_cast<uint8_t*>(buffer), static_cast<size_t>(count)});
  return count;
}

ssize_t WriteReply(int device, iovec* parts, int count, void* /*filesystem*/) {
  running_direct_io->AmendReply({parts, static_cast<size_t>(count)});
  return writev(device, parts, count);
}

}  // namespace

void RequireFuse() {
  const int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
  if (device >= 0) {
    close(device);
    return;
  }
  const std::string cause = "FUSE is not available: " + std::generic_category().message(errno);
  throw Error(kUnsupported, "/dev/fuse", cause,
              "run `modprobe fuse` and give the device mode 666, or start the container with --device /dev/fuse "
              "--cap-add SYS_ADMIN; `tensormount extract` and `cat` work without it");
}

FuseSession::FuseSession(const Request& request, const fuse_lowlevel_ops& operations, void* filesystem,
                         DirectIo& direct_io)
    : unmounts_when_killed_(request.options.auto_unmount) {
  fuse_set_log_func(OnFuseLog);
  const std::string options = FuseOptions(request);
  std::array<const char*, 3> words = {"tensormount", "-o", options.c_str()};
  fuse_args arguments = FUSE_ARGS_INIT(words.size(), const_cast<char**>(words.data()));
  session_ = fuse_session_new(&arguments, &operations, sizeof(fuse_lowlevel_ops), filesystem);
  fuse_opt_free_args(&arguments);
  if (session_ != nullptr && fuse_session_mount(session_, request.mount_point.c_str()) == 0) {
    running_direct_io = &direct_io;
    running_session = session_;
    return;
  }
  if (session_ != nullptr) fuse_session_destroy(session_);
  throw Error(kRefused, request.mount_point.string(),
              "cannot mount here" + (libfuse_mount_error.empty() ? "" : ": " + libfuse_mount_error),
              "install fuse3 and use a folder of your own (a container needs --cap-add SYS_ADMIN); `tensormount "
              "extract` and `cat` work without mounting");
}

FuseSession::~FuseSession() {
  running_session = nullptr;
  fuse_session_unmount(session_);
  fuse_session_destroy(session_);
}

void FuseSession::Stop() {
  if (fuse_session* session = running_session) fuse_session_exit(session);
}

void FuseSession::Serve() {
  // Make auto_unmount work even if this process is killed. fusermount3 waits until its socket to this process closes.
  // It then unmounts, but only if the FUSE connection is already closed. The kernel releases a dying process's
  // descriptors from the highest number down. So duplicate the connection's descriptor to a number above the socket's.
  const int descriptor = fuse_session_fd(session_);
  const File released_first(unmounts_when_killed_ ? fcntl(descriptor, F_DUPFD_CLOEXEC, descriptor + 16) : -1,
                            "/dev/fuse");
  if (ProcessStop().stop_requested()) throw Cancelled();
  const fuse_custom_io device = {.writev = WriteReply, .read = ReadRequest};
  if (fuse_session_custom_io(session_, &device, descriptor) != 0) throw std::bad_alloc();
  const Handle<fuse_loop_config, fuse_loop_cfg_destroy> config(Allocated(fuse_loop_cfg_create()));
  // Allow many threads, so that blocked reads do not hold up other requests, such as those from `ls`. A high limit
  // costs nothing, since libfuse starts a thread only when all the others are busy.
  fuse_loop_cfg_set_max_threads(config.get(), 10'000);
  if (const int result = fuse_session_loop_mt(session_, config.get()); result < 0) {
    throw SystemError("/dev/fuse", "serve the mount", -result);
  }
}

}  // namespace tensormount
