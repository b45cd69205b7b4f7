#pragma once

#include "base/file.h"
#include "cache/key.h"

// How far a local file's inode and times can be trusted to stand for its bytes.
namespace tensormount {

// While it is held, whoever opens the file for writing has to wait. The kernel grants one only to the file's owner, and
// only while nobody has it open or mapped for writing.
class ReadLease {
 public:
  enum class Writers { kNone, kSome, kUnknown };

  // `file` must outlive it.
  explicit ReadLease(const File& file);
  ~ReadLease();
  ReadLease(const ReadLease&) = delete;
  ReadLease& operator=(const ReadLease&) = delete;

  // Those who had the file already, or are waiting for it.
  Writers writers() const;

 private:
  const File& file_;
  Writers at_first_ = Writers::kUnknown;
};

// Equal only for equal bytes. It lasts across mounts and boots only where the filesystem's times can bear that.
Key IdentityOf(const File& file, const struct stat& status, const Path& path);

// Whether somebody may write to it through a mapping, which need not change its times.
bool MayChangeUnseen(const File& file);

}  // namespace tensormount
