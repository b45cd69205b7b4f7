#pragma once

// A libfuse session: mounting, the request loop and unmounting.

#include <fuse_lowlevel.h>

#include <string>

#include "base/file.h"
#include "daemon/direct_io.h"
#include "options/mount_options.h"

namespace tensormount {

// Throws if this process cannot use FUSE at all.
void RequireFuse();

// Mounts on construction and unmounts on destruction. A process may have only one session at a time.
class FuseSession {
 public:
  struct Request {
    std::string source;  // The source name to show in the mount table.
    Path mount_point;    // Absolute, with symlinks resolved.
    MountOptions options;
    bool is_writable = false;
  };

  FuseSession(const Request& request, const fuse_lowlevel_ops& operations, void* filesystem, DirectIo& direct_io);
  ~FuseSession();
  FuseSession(const FuseSession&) = delete;
  FuseSession& operator=(const FuseSession&) = delete;

  // Handles requests until the filesystem is unmounted or Stop is called.
  void Serve();
  // Makes Serve return. Safe to call in a signal handler.
  static void Stop();

 private:
  fuse_session* session_ = nullptr;
  const bool unmounts_when_killed_;
};

}  // namespace tensormount
