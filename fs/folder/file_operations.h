#pragma once

// The FUSE operations on open files and directories, for a folder that `shrink` has compressed.

#include "base/system.h"
#include "daemon/direct_io.h"
#include "daemon/file_read_ahead.h"
#include "folder/name_operations.h"

namespace tensormount::folder {

// Handles the FUSE requests on open files and directories. Each handler either replies to the kernel or throws.
class FileOperations {
 public:
  struct Handle {
    int descriptor() const { return file.descriptor(); }
    // The result can change from true to false while the handle is open, if the file is decompressed. The reverse
    // cannot happen, because an open file is never shrunk.
    bool is_shrunk() const { return content && entry->is_shrunk; }

    EntryPtr entry;
    InodeFd inode;
    File file;
    bool is_for_writing = false;
    bool is_direct_writer = false;
    SourcePtr content;
    std::optional<FileReadAhead> read_ahead;
  };
  static Handle& HandleOf(const fuse_file_info& file);

  FileOperations(Entries& entries, FileConverter& converter, NameOperations& names, const DirectIo& direct_io,
                 const Runtime& runtime)
      : entries_(entries), converter_(converter), names_(names), direct_io_(direct_io), runtime_(runtime) {}

  void Open(fuse_req_t request, fuse_ino_t number, fuse_file_info* file);
  void Create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, fuse_file_info* file);
  void Release(fuse_req_t request, fuse_ino_t number, fuse_file_info* file);
  void OpenFolder(fuse_req_t request, fuse_ino_t number, fuse_file_info* file);
  void ReadFolder(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, fuse_file_info* file);
  void Control(fuse_req_t request, fuse_ino_t number, unsigned command, void* argument, fuse_file_info* file,
               unsigned flags, const void* in, size_t in_size, size_t out_size);

  // These handlers are static, because they need only the open file's Handle.
  static void Read(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, fuse_file_info* file);
  static void Write(fuse_req_t request, fuse_ino_t number, const char* bytes, size_t size, off_t offset,
                    fuse_file_info* file);
  static void Flush(fuse_req_t request, fuse_ino_t number, fuse_file_info* file);
  static void Sync(fuse_req_t request, fuse_ino_t number, int data_only, fuse_file_info* file);
  static void Allocate(fuse_req_t request, fuse_ino_t number, int mode, off_t offset, off_t size, fuse_file_info* file);
  static void Seek(fuse_req_t request, fuse_ino_t number, off_t offset, int whence, fuse_file_info* file);
  static void CopyRange(fuse_req_t request, fuse_ino_t from, off_t from_offset, fuse_file_info* from_file,
                        fuse_ino_t to, off_t to_offset, fuse_file_info* to_file, size_t size, int flags);

 private:
  // Creates the Handle for `opened`, stores its address in `file.fh`, and sets the flags in `file` that control the
  // kernel's caching.
  void CreateHandle(const EntryPtr& entry, const InodeFd& inode, File opened, fuse_file_info& file);
  void Close(const fuse_file_info& file);

  Entries& entries_;
  FileConverter& converter_;
  NameOperations& names_;
  const DirectIo& direct_io_;
  const Runtime& runtime_;
  const bool is_on_network_ = IsNetworkFilesystem(entries_.root()->FilesystemType());
  std::unordered_map<uint64_t, std::unique_ptr<Handle>> handles_ GUARDED_BY(entries_.mutex);
};

}  // namespace tensormount::folder
