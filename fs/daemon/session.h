#pragma once

#include <fuse_lowlevel.h>

#include <string>

#include "base/file.h"
#include "daemon/direct_io.h"
#include "options/mount_options.h"

namespace tensormount {

// Throws if this process cannot use FUSE at all.
void RequireFuse();

// The connection to the kernel for one mount, which ends with it. One at a time.
class FuseSession {
 public:
  struct Request {
    std::string source;  // For the mount table.
    Path mount_point;    // Resolved.
    MountOptions options;
    bool is_writable = false;
  };

  FuseSession(const Request& request, const fuse_lowlevel_ops& operations, void* filesystem, DirectIo& direct_io);
  ~FuseSession();
  FuseSession(const FuseSession&) = delete;
  FuseSession& operator=(const FuseSession&) = delete;

  // Until it is unmounted or stopped.
  void Serve();
  // It may be called in a signal handler.
  static void Stop();

 private:
  fuse_session* session_ = nullptr;
  const bool unmounts_when_killed_;
};

}  // namespace tensormount
