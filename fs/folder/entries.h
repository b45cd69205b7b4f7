#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/mutex.h"
#include "store/shrunk_folder.h"

namespace tensormount::folder {

// What the disk beneath has answered, which the caller gets as it is.
class Refusal : public std::exception {
 public:
  explicit Refusal(int code) : code_(code) {}
  int code() const { return code_; }
  const char* what() const noexcept override { return "refused by the disk"; }

 private:
  int code_;
};

// Of a system call.
template <typename Result>
Result Checked(Result result) {
  if (result < 0) throw Refusal(errno);
  return result;
}

// A descriptor opened with O_PATH.
using Inode = std::shared_ptr<const File>;
// For the calls that take no such descriptor. It follows no symlink in the tree.
inline std::string PathOf(const File& file) { return "/proc/self/fd/" + std::to_string(file.descriptor()); }
inline std::string PathOf(const Inode& inode) { return PathOf(*inode); }

// With its time of birth, since a number is used again.
using Identity = std::tuple<dev_t, ino_t, int64_t, uint32_t>;

// A file, folder or symlink that the kernel knows of. All that is not atomic is guarded by the mutex of Entries.
struct Entry {
  Identity identity;
  uint64_t number = 0;
  uint64_t lookups = 0;

  // Where it was last seen. There may be more entries than a process has descriptors, so it is opened from there.
  std::shared_ptr<Entry> parent;
  std::string name;
  std::weak_ptr<const File> inode;  // While anybody has it open.
  Inode without_name;               // Once it has been deleted.

  std::optional<store::HeldFile> held;
  std::optional<store::ShrunkFile> shrunk;
  std::atomic<bool> is_shrunk = false;

  unsigned handles = 0;
  unsigned direct_writers = 0;
  std::optional<timespec> cached_at;  // Its ctime when the kernel last began to cache it.

  // Held while it is opened, shrunk or made plain, or its attributes are set. Taken before the mutex of Entries.
  Mutex changing;
};
using EntryPtr = std::shared_ptr<Entry>;

// The kernel's numbers for what is in a shrunk folder's tree. Its mutex is held for every look at a name and every
// change of one, and never while a file's bytes are read or written.
class Entries {
 public:
  static constexpr uint64_t kRoot = 1;

  struct Child {
    Inode inode;
    Identity identity;
    struct stat status {};
    std::optional<store::HeldFile> held;
    std::optional<store::ShrunkFile> shrunk;
  };

  explicit Entries(store::ShrunkFolder folder);

  const store::ShrunkFolder& folder() const { return folder_; }

  const Inode& root() const { return root_; }

  // These two take the mutex themselves.
  EntryPtr At(uint64_t number);
  Inode InodeAt(uint64_t number);
  // Throws ESTALE if it is no longer where it was seen, on which the kernel looks it up again.
  Inode Open(Entry& entry) REQUIRES(mutex);
  struct stat StatusOf(Entry& entry) REQUIRES(mutex);

  // None if there is no such name.
  std::optional<Child> FindChild(const Inode& parent, const std::string& name) REQUIRES(mutex);
  // Null unless the kernel knows of it.
  EntryPtr Find(const Child& child) REQUIRES(mutex);
  // Counts one more lookup.
  EntryPtr Remember(const EntryPtr& parent, const std::string& name, const Child& child) REQUIRES(mutex);
  static void Place(Entry& entry, const EntryPtr& parent, const std::string& name);
  // The result is to be dropped without the mutex, since freeing a large file takes long.
  Inode Forget(uint64_t number, uint64_t lookups) REQUIRES(mutex);

  void SetHeld(Entry& entry, const std::optional<store::HeldFile>& held) REQUIRES(mutex);
  // Drops the held files that have no names and are not in use, as after a deletion beneath the mount.
  void Sweep() REQUIRES(mutex);

  Mutex mutex;

 private:
  const store::ShrunkFolder folder_;
  const Inode root_;
  uint64_t last_number_ GUARDED_BY(mutex) = kRoot;
  std::unordered_map<uint64_t, EntryPtr> by_number_ GUARDED_BY(mutex);
  std::map<Identity, uint64_t> numbers_ GUARDED_BY(mutex);
  std::map<std::string, Entry*> by_key_ GUARDED_BY(mutex);
  std::deque<Inode> recent_folders_ GUARDED_BY(mutex);
};

}  // namespace tensormount::folder
