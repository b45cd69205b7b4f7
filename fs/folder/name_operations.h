#pragma once

// The FUSE operations on names and attributes, for a folder that `shrink` has compressed.

#include <fuse_lowlevel.h>

#include "folder/file_converter.h"

namespace tensormount::folder {

// How long the kernel may cache names and attributes. The time is short, because files can change without the kernel's
// knowledge: a process that entered the folder before it was mounted bypasses the mount.
inline constexpr double kSecondsCached = 1;

// Handles the FUSE requests on names and attributes. Each handler either replies to the kernel or throws.
class NameOperations {
 public:
  NameOperations(Entries& entries, FileConverter& converter) : entries_(entries), converter_(converter) {}

  void Lookup(fuse_req_t request, fuse_ino_t parent, const char* name);
  void Forget(fuse_ino_t number, uint64_t lookups) noexcept;
  void GetAttributes(fuse_req_t request, fuse_ino_t number, fuse_file_info* file);
  void SetAttributes(fuse_req_t request, fuse_ino_t number, struct stat* wanted, int which, fuse_file_info* file);
  void ReadLink(fuse_req_t request, fuse_ino_t number);
  void MakeNode(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device);
  void MakeFolder(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode);
  void MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name);
  void Link(fuse_req_t request, fuse_ino_t number, fuse_ino_t parent, const char* name);
  void Unlink(fuse_req_t request, fuse_ino_t parent, const char* name) { Remove(request, parent, name, 0); }
  void RemoveFolder(fuse_req_t request, fuse_ino_t parent, const char* name) {
    Remove(request, parent, name, AT_REMOVEDIR);
  }
  void Rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent, const char* new_name,
              unsigned flags);
  void Statistics(fuse_req_t request, fuse_ino_t number);

  void GetExtended(fuse_req_t request, fuse_ino_t number, const char* name, size_t size);
  void ListExtended(fuse_req_t request, fuse_ino_t number, size_t size);
  void SetExtended(fuse_req_t request, fuse_ino_t number, const char* name, const char* value, size_t size, int flags);
  void RemoveExtended(fuse_req_t request, fuse_ino_t number, const char* name);

  // Creates `name` in the directory `parent`, and returns its entry. `make` does the creating: it receives the parent
  // directory's descriptor, and runs under the calling user's identity and umask.
  fuse_entry_param Create(fuse_req_t request, fuse_ino_t parent, const char* name,
                          const std::function<void(int)>& make);

 private:
  void Reply(fuse_req_t request, const fuse_entry_param& entry);
  void Remove(fuse_req_t request, fuse_ino_t parent, const char* name, int flags);
  void RecordNewName(const Entries::Child& child, const EntryPtr& parent, const char* name) REQUIRES(entries_.mutex);
  void RecordRemovedName(const Entries::Child& child) REQUIRES(entries_.mutex);
  void ChangeAttributes(fuse_ino_t number, const std::function<void(const std::string& path)>& change);

  Entries& entries_;
  FileConverter& converter_;
};

}  // namespace tensormount::folder
