#pragma once

// Decides how far a local file's inode and times can be trusted to identify its contents.

#include "base/file.h"
#include "cache/key.h"
#include "source/source.h"

namespace tensormount {

// A read lease (see fcntl(2)). While it is held, any process that opens the file for writing has to wait. The kernel
// grants a lease only to the file's owner, and only while nobody has the file open or mapped for writing.
class ReadLease {
 public:
  enum class Writers { kNone, kSome, kUnknown };

  // `file` must outlive this object.
  explicit ReadLease(const File& file);
  ~ReadLease();
  ReadLease(const ReadLease&) = delete;
  ReadLease& operator=(const ReadLease&) = delete;

  // Whether any process had the file open for writing already, or is now waiting to open it.
  Writers writers() const;

 private:
  const File& file_;
  Writers at_first_ = Writers::kUnknown;
};

// Returns a cache key for the file's contents: equal keys imply equal bytes. The key survives remounts and reboots only
// on filesystems whose timestamps can be trusted.
Key IdentityOf(const File& file, const struct stat& status, const Path& path);

// Whether another process could write to the file through mmap, which may leave the file's timestamps unchanged.
bool MayChangeUnseen(const File& file);

// Whether the two sources were opened from one file.
bool IsSameFile(const Source& a, const Source& b);

}  // namespace tensormount
