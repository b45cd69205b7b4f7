#pragma once

// The read-only FUSE filesystem that serves a model's tree of files.

#include <fuse_lowlevel.h>

#include <functional>

#include "daemon/direct_io.h"
#include "daemon/file_read_ahead.h"
#include "daemon/inodes.h"
#include "daemon/read_watch.h"
#include "daemon/replies.h"
#include "daemon/served.h"
#include "source/runtime.h"

namespace tensormount {

struct Owner {
  uid_t uid;
  gid_t gid;
  // The mounting user's group, or nullopt if the user chose a group with -o gid=. If `default_gid` differs from the
  // source file's group, the mount reduces the file's permissions so that nobody gains access. A group chosen with -o
  // gid= gets the source file's group permissions unreduced.
  std::optional<gid_t> default_gid;
};

// Serves a tree through libfuse's low-level API. If the tree never changes (`Served::is_fixed`), the kernel may cache
// every answer indefinitely.
class Filesystem {
 public:
  // The libfuse session's user data must point to a Filesystem.
  static const fuse_lowlevel_ops& Operations();

  // `on_ready` runs when the kernel has connected.
  Filesystem(Served served, Owner owner, bool wants_direct_io, std::function<void()> on_ready);

  DirectIo& direct_io() { return direct_io_; }

 private:
  struct FileHandle {
    SourcePtr data;
    std::optional<FileReadAhead> read_ahead;
  };
  template <auto kMethod, typename... Arguments>
  static void Dispatch(fuse_req_t request, InodeNumber inode, Arguments... arguments);

  // Each handler either replies to the kernel or throws.
  void Lookup(fuse_req_t request, InodeNumber parent, const char* name);
  void GetAttributes(fuse_req_t request, InodeNumber inode, fuse_file_info* file);
  void OpenDirectory(fuse_req_t request, InodeNumber inode, fuse_file_info* file);
  template <bool kWithAttributes>
  void ReadDirectory(fuse_req_t request, InodeNumber inode, size_t size, off_t offset, fuse_file_info* file);
  void Open(fuse_req_t request, InodeNumber inode, fuse_file_info* file);
  void Read(fuse_req_t request, InodeNumber inode, size_t size, off_t offset, fuse_file_info* file);
  void Release(fuse_req_t request, InodeNumber inode, fuse_file_info* file);
  void GetExtendedAttribute(fuse_req_t request, InodeNumber inode, const char* name, size_t size);
  void ListExtendedAttributes(fuse_req_t request, InodeNumber inode, size_t size);
  void Statistics(fuse_req_t request, InodeNumber inode);

  void Close(const fuse_file_info& file);
  double timeout() const;
  Node NodeAt(InodeNumber inode) const;
  fuse_entry_param EntryOf(InodeNumber inode, const Node& node) const;
  void Report(InodeNumber inode, const std::exception& failure);

  const Served served_;
  const Owner owner_;
  Runtime& runtime_;
  DirectIo direct_io_;
  ReadWatch watch_;
  const std::function<void()> on_ready_;
  Inodes inodes_;
  DirectoryReadAhead read_ahead_;
  // `open_` owns the open files. Its key is the FUSE file handle, which is the FileHandle's address. The kernel sends
  // no release for files that are still open when the mount ends, so the map's destructor frees those.
  Mutex open_mutex_;
  std::unordered_map<uint64_t, std::unique_ptr<FileHandle>> open_ GUARDED_BY(open_mutex_);
  LoggedFailures logged_;
};

}  // namespace tensormount
