#pragma once

// An owning file descriptor, and helpers for paths.

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace tensormount {

using Path = std::filesystem::path;

// How many symlinks in a row the kernel follows.
inline constexpr int kMaxLinks = 40;

// Identifies a file by device and inode, so two paths to the same file have the same FileId.
struct FileId {
  static FileId Of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  auto operator<=>(const FileId&) const = default;

  dev_t device = 0;
  ino_t inode = 0;
};

// Owns a file descriptor, and keeps the file's name for error messages. Methods throw a SystemError on failure.
class File {
 public:
  File(const Path& path, int flags, mode_t mode = 0666);
  // Takes over an open descriptor.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&&) = delete;
  ~File();

  // Creates an unnamed file in $TMPDIR. The default is /var/tmp, because /tmp is often kept in RAM.
  static File Temporary();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  struct stat Status() const;
  // The f_type that statfs reports.
  uint32_t FilesystemType() const;

  // Returns the number of bytes read, which is less than `into.size()` only at the end of the file.
  size_t ReadSome(uint64_t offset, MutableByteSpan into) const;
  Bytes Read(Extent extent) const;
  void Write(ByteSpan bytes) const;
  void WriteAt(uint64_t offset, ByteSpan bytes) const;
  void Sync() const;
  // Closes the file and reports errors. Call it after writing: a network filesystem may report a failed write only now.
  void Close();

  // Maps part of the file for reading. If the file is then truncated, touching the lost part raises SIGBUS.
  Bytes Map(Extent extent) const;

 private:
  int descriptor_;
  std::string name_;
};

// Calls lstat. Returns nullopt only if the path certainly does not exist, and throws on any other error.
std::optional<struct stat> LinkStatus(const Path& path);
// Calls readlink. Returns nullopt only if the path is not a symlink or does not exist, and throws on any other error.
std::optional<Path> LinkTarget(const Path& path);
// Follows a chain of symlinks from `path`, and returns the path that it reaches. Stops early if `stops_at` returns true
// for a path in the chain, which includes `path` itself. Follows at most kMaxLinks symlinks.
Path FollowLinks(Path path, const std::function<bool(const Path&)>& stops_at);

// Makes `path` absolute and resolves its symlinks, except in the last component. Components that do not exist are kept.
Path WithParentResolved(const Path& path);
// Whether `path` is `folder` or is inside it. This compares only the text, and does not resolve symlinks.
bool IsWithin(const Path& path, const Path& folder);
// The names of a directory's entries, in any order. `name` names the directory in an error.
std::vector<std::string> NamesIn(const Path& folder, const std::string& name);

// True if `name` stays inside the folder it is joined to: not empty, not absolute, and without `..` or NUL.
bool IsContainedPath(std::string_view name);

}  // namespace tensormount
